"""Learning from replies how much room a model needs for its reasoning."""

from shiftboss.llm.availability import change_controls
from shiftboss.llm.caller import CallingStep
from shiftboss.llm.hold import HeldCall
from shiftboss.llm.kinds import REASONING_ROOM
from shiftboss.llm.models import HostedModel
from shiftboss.llm.types import Reply, Request
from shiftboss.settings.team import Effort

MOST_REASONING_TOKENS = 100_000  # the room is never widened past this


def room_in(hold: HeldCall, request: Request) -> int:
    return max(0, hold.output_limit - request.max_tokens)


def learn_room(
    work: CallingStep, request: Request, model: HostedModel, hold: HeldCall, reply: Reply
) -> bool:
    """Widens the fleet's room for this model's reasoning, if this reply needed or nearly filled it.

    Returns whether the reply was lost to reasoning.
    """
    effort, thought = request.reasoning_effort, reply.usage.reasoning_tokens if reply.usage else 0
    if not reply.usage and reply.cut_off and not reply.text:
        thought = hold.output_limit
    # A whole reply that is billed at its limit says nothing about what it needed.
    padded = not reply.cut_off and reply.usage and reply.usage.output_tokens >= hold.output_limit
    if padded or not (thought and model.profile.can_reason):
        return False
    lost, room = (
        reply.cut_off and thought > room_in(hold, request),
        model.reasoning_room(effort, work.controls),
    )
    if lost and thought > room:
        _widen(work, model, effort, max(4 * thought, REASONING_ROOM["medium"]))
    elif 4 * thought > 3 * room and model.settings.reasoning_tokens is None:
        _widen(work, model, effort, 2 ** (2 * thought).bit_length())  # in steps, so seldom
    return lost


def _widen(work: CallingStep, model: HostedModel, effort: Effort | None, tokens: int) -> None:
    tokens = min(tokens, MOST_REASONING_TOKENS)
    if tokens > model.reasoning_room(effort, work.controls):
        change_controls(work, lambda controls: controls.widen_reasoning(model.name, effort, tokens))
