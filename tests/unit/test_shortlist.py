import pytest

from shiftboss.engine.plans import SHORTLISTED, shortlist
from shiftboss.settings.team import Agent


def team(size, **last):
    usual = "Answers the questions that customers have about the shop."
    others = [Agent(name=f"clerk{n}", model="m", description=usual) for n in range(size - 1)]
    return [*others, Agent(**{"name": "last", "model": "m"} | last)]


def test_team_of_fewer_than_fifty_is_shown_whole():
    assert shortlist(team(49), "Anything.") == team(49)


@pytest.mark.parametrize(
    ("last", "task"),
    [
        ({"description": "Translates contracts."}, "Customers have questions about the contract."),
        ({"description": "Translates contracts."}, "I need a TRANSLATION."),
        ({"capabilities": ["sql"]}, "Write the SQL for the shop."),
        ({"name": "tax_adviser"}, "How much tax does the shop owe?"),
        ({"description": "契約書を翻訳します"}, "この契約を読んで"),
    ],
)
def test_one_rare_word_in_common_outweighs_many_usual_ones(last, task):
    agents = team(50, **last)

    shown = shortlist(agents, task)

    assert (shown[0], len(shown)) == (agents[-1], SHORTLISTED)


def test_with_no_word_in_common_the_first_in_the_file_are_shown():
    assert shortlist(team(60), "???") == team(60)[:SHORTLISTED]
