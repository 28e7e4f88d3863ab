"""The tool by which a specialist says that it cannot do the work. A call ends the attempt."""

from shiftboss.llm.types import ToolCall
from shiftboss.settings.schema import ToolSettings
from shiftboss.settings.team import Team
from shiftboss.states import ReasonCode
from shiftboss.util.text import clip, find_object, storable, strict_object
from shiftboss_workers.tools.tool import Result, Tool
from shiftboss_workers.tools.toolbox import Offer

ESCALATE = Offer(
    Tool(
        name="escalate",
        description="Hand the work back if you cannot do it reliably. Do that rather than guess.",
        parameters=strict_object(reason={"type": "string", "description": "What you lack."}),
        run=lambda _: Result("The work is handed back."),
    ),
    ToolSettings(),
)


def offered_in(team: Team) -> list[Offer]:
    return [ESCALATE] if ReasonCode.LOW_CONFIDENCE in team.supervisor.escalation.trigger else []


def reason_in(call: ToolCall) -> str:
    given = (find_object(call.arguments, "reason") or {}).get("reason") or "It gave no reason."
    return f"The specialist said that it cannot do this: {clip(storable(str(given)), 1000)}"
