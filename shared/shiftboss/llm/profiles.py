"""What is known about a model from its name, whoever hosts it.

A name that is not known costs little: the fleet learns how much a model reasons from its replies,
and leaves out a field that its server refuses.
"""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from shiftboss.llm.kinds import Kind
from shiftboss.settings.team import Effort

# Tokens added to the output limit of a model that reasons.
REASONING_ROOM: dict[Effort, int] = {
    "none": 0,
    "minimal": 2_000,
    "low": 4_000,
    "medium": 8_000,
    "high": 25_000,
    "xhigh": 50_000,
    "max": 60_000,
}


@dataclass(frozen=True)
class Profile:
    reasons: bool = False  # unless it is told not to
    can_reason: bool = True  # so it may be told an effort
    thinking_budget: bool = False  # it is told a number of tokens, and not an effort
    unbounded_reasoning: bool = False  # the output limit does not count reasoning
    refuses_temperature: bool = False  # at any effort
    reasoning_bars_temperature: bool = False
    writes_cache: bool = False  # unasked, and at a higher price
    by_openai: bool = False  # so a gateway to it takes OpenAI's own fields

    def is_reasoning(self, effort: Effort | None) -> bool:
        return self.can_reason and effort != "none" and (self.reasons or effort is not None)

    def takes_temperature(self, effort: Effort | None) -> bool:
        barred = self.reasoning_bars_temperature and self.is_reasoning(effort)
        return not (self.refuses_temperature or barred)

    def reasoning_room(self, effort: Effort | None) -> int:
        return REASONING_ROOM[effort or "medium"] if self.is_reasoning(effort) else 0


_GPT = Profile(reasons=True, reasoning_bars_temperature=True, by_openai=True)
_CLAUDE = Profile(reasoning_bars_temperature=True)

# The first pattern that matches the start of the name, after any "vendor/", wins.
_FAMILIES = {
    r"gpt-[34]|chatgpt-|gpt-5-chat": Profile(can_reason=False, by_openai=True),
    r"gpt-5\.[1-4](?!.*(pro|codex|chat))": replace(_GPT, reasons=False),
    r"gpt-5(?!\.[6-9])|o\d+(-|$)|codex-": _GPT,
    r"gpt-(\d|luna)": replace(_GPT, writes_cache=True),
    r"claude-(2|3(?![.-]7))": Profile(can_reason=False),
    r"claude-(3|\w+-4(?![.-][6-9]\b))": replace(_CLAUDE, thinking_budget=True),
    r"claude-\w+-4[.-]6": _CLAUDE,
    r"claude-\w+-4": Profile(refuses_temperature=True),
    r"claude-": Profile(reasons=True, refuses_temperature=True),
    r"gemini-(1|2\.0)|grok-2|grok-.*non-reasoning": Profile(can_reason=False),
    r"deepseek-chat": Profile(),
    r"grok-": Profile(reasons=True, unbounded_reasoning=True),
    r"gemini-|gpt-oss|magistral|deepseek-(r1|reasoner|flash|v[4-9])|qwq": Profile(reasons=True),
}


@lru_cache(maxsize=1024)
def _family_of(model: str) -> Profile | None:
    name = model.lower().rpartition("/")[2].removeprefix("ft:")
    return next((each for start, each in _FAMILIES.items() if re.match(start, name)), None)


def profile_of(model: str, kind: Kind) -> Profile:
    return _family_of(model) or Profile(
        reasons=kind.reasons, unbounded_reasoning=kind.unbounded_reasoning
    )
