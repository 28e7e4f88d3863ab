"""The one way to ask people: the step parks, and finds their decisions in its journal."""

from shiftboss.core.approvals import AWAITING, Choice, Petition, Ruling
from shiftboss.runtime.interruptions import Park
from shiftboss.runtime.work import Work

FOR_EVER = 10**10  # seconds


def ask_people(work: Work, *petitions: Petition) -> list[Ruling]:
    saved = [work.recall(each.name) for each in petitions]
    if open := [each for each, ruling in zip(petitions, saved, strict=True) if ruling is None]:
        raise Park(FOR_EVER, AWAITING, open)
    return [Ruling(Choice(each["decision"]), each["feedback"], each["output"]) for each in saved]
