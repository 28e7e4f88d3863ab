"""The built-in tool `python_exec`."""

from collections.abc import Sequence

from shiftboss.util.text import strict_object
from shiftboss_workers.tools.sandbox import MOST_OUTPUT_BYTES, require_sandbox, run_python
from shiftboss_workers.tools.tool import Invocation, Result, Source, Tool, ToolError

DESCRIPTION = (
    "Run a Python script, and get what it prints and the value of its last expression. "
    "It has the standard library only: no network, no input, no other processes, and no files but "
    "its own. Each call starts afresh."
)
PARAMETERS = strict_object(code={"type": "string", "description": "The Python code to run."})


class PythonExec(Source):
    def tools(self) -> Sequence[Tool]:
        require_sandbox()
        return [Tool(self._entry.name, DESCRIPTION, PARAMETERS, self._run)]

    def _run(self, call: Invocation) -> Result:
        result = run_python(
            call.arguments["code"],
            seconds=call.seconds,
            memory_mb=self._entry.settings.memory_mb,
            most_output_bytes=max(MOST_OUTPUT_BYTES, 4 * self._entry.settings.max_result_chars),
        )
        if not result.ok:
            raise ToolError(result.output.rstrip())
        return Result(
            result.output.rstrip() or "The code ran and printed nothing. Print the result."
        )
