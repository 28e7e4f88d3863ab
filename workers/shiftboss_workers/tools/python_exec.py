"""The built-in tool `python_exec`."""

from collections.abc import Sequence

from shiftboss_workers.tools.sandbox import MOST_OUTPUT_BYTES, require_sandbox, run_python
from shiftboss_workers.tools.tool import Entry, Invocation, Result, Tool, ToolError

DESCRIPTION = (
    "Run a Python script, and get what it prints and the value of its last expression. "
    "It has the standard library only: no network, no input, no other processes, and no files but "
    "its own. Each call starts afresh."
)
PARAMETERS = {
    "type": "object",
    "properties": {"code": {"type": "string", "description": "The Python code to run."}},
    "required": ["code"],
    "additionalProperties": False,
}


class PythonExec:
    def __init__(self, entry: Entry) -> None:
        self._name, self._settings = entry.name, entry.settings

    def tools(self) -> Sequence[Tool]:
        require_sandbox()
        return [Tool(self._name, DESCRIPTION, PARAMETERS, self._run)]

    def close(self) -> None:
        """Nothing outlasts a call."""

    def _run(self, call: Invocation) -> Result:
        ran = run_python(
            call.arguments["code"],
            seconds=call.seconds,
            memory_mb=self._settings.memory_mb,
            most_output_bytes=max(MOST_OUTPUT_BYTES, 4 * self._settings.max_result_chars),
        )
        if not ran.ok:
            raise ToolError(ran.output.rstrip())
        return Result(ran.output.rstrip() or "The code ran and printed nothing. Print the result.")
