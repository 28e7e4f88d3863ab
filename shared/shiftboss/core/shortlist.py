"""Which of a large team's agents the supervisor is shown."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from shiftboss.settings.team import Agent

SHORTLIST_FROM, SHORTLISTED = 50, 12
STEM_LETTERS = 5


def shortlist(agents: Sequence[Agent], text: str) -> Sequence[Agent]:
    """Those that share the rarest words with the text. Among equals, the first in the file."""
    if len(agents) < SHORTLIST_FROM:
        return agents
    wanted = _stems(text)
    shared = {
        each.name: wanted & _stems(" ".join([each.name, each.description, *each.capabilities]))
        for each in agents
    }
    known_to = Counter(stem for stems in shared.values() for stem in stems)

    def relevance(agent: Agent) -> float:
        return math.fsum(math.log(len(agents) / known_to[stem]) for stem in shared[agent.name])

    return sorted(agents, key=relevance, reverse=True)[:SHORTLISTED]


def _stems(text: str) -> set[str]:
    words = re.findall(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+", text.casefold())
    return {word if word.isdigit() else word.removesuffix("s")[:STEM_LETTERS] for word in words}
