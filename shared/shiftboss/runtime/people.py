"""The one way to ask people: the step parks, and finds their decisions in its journal."""

import hashlib
import json
from dataclasses import replace

from shiftboss.core.approvals import AWAITING, Choice, Petition, Ruling
from shiftboss.runtime.interruptions import Park
from shiftboss.runtime.work import Work

FOR_EVER = 10**10  # seconds


def ask_people(work: Work, *petitions: Petition) -> list[Ruling]:
    petitions = tuple(map(_bound, petitions))
    saved = [work.recall(each.name) for each in petitions]
    if open := [each for each, ruling in zip(petitions, saved, strict=True) if ruling is None]:
        raise Park(FOR_EVER, AWAITING, open)
    return [Ruling(Choice(each["decision"]), each["feedback"], each["output"]) for each in saved]


def _bound(petition: Petition) -> Petition:
    """A decision holds only for what was shown. If a replay comes to anything else, ask anew."""
    shown = hashlib.sha256(json.dumps(petition.details, sort_keys=True).encode()).hexdigest()
    return replace(petition, name=f"{petition.name} {shown[:16]}")
