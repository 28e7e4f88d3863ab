"""A scripted model that costs little CPU, since it shares the cores: `model_server.py PORT`.

POST /v1/chat/completions   the model. A tag in the prompt, [[job=a1 fan=3]], steers it.
POST /set                   {"latency": seconds a call}; also clears the counts
GET  /bill                  {"total": {"calls", "most_open_calls"}}
"""

import asyncio
import json
import re
import sys
from typing import Any

Json = dict[str, Any]

TAG = re.compile(rb"\[\[job=(\w+) fan=(\d+)\]\]")
LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
AGENTS = ("researcher", "analyst", "writer")
PROSE = "The figures rose in the third quarter and fell in the fourth. " * 12


def plan(job: str, fan: int) -> str:
    subtasks = [
        {
            "id": f"t{n}",
            "agent": AGENTS[(n - 1) % len(AGENTS)],
            "instruction": f"Do part {n}. [[job={job} fan={fan}]]",
            "depends_on": [],
        }
        for n in range(1, fan + 1)
    ]
    return json.dumps({"subtasks": subtasks})


def next_handoff(request: Json) -> Json | None:
    """langgraph-supervisor offers a tool for each agent. Each is called once."""
    used = {c["function"]["name"] for m in request["messages"] for c in m.get("tool_calls") or ()}
    for tool in request.get("tools") or ():
        if (name := tool["function"]["name"]) not in used and name.startswith("transfer_to_"):
            function = {"name": name, "arguments": "{}"}
            return {"id": f"call_{name}", "type": "function", "function": function}
    return None


def answer(request: Json, job: str, fan: int) -> Json:
    schema = request.get("response_format", {}).get("json_schema", {}).get("name")
    if schema == "plan":
        return {"content": plan(job, fan)}
    if schema == "verdict":
        return {"content": '{"feedback": "Fine.", "score": 9}'}
    if "supervisor" not in request["model"]:
        return {"content": PROSE}
    if handoff := next_handoff(request):
        return {"content": None, "tool_calls": [handoff]}
    return {"content": f"FINAL {job} {PROSE}"}


def completion(body: bytes, number: int) -> Json:
    request, tag = json.loads(body), TAG.search(body)
    job, fan = (tag[1].decode(), int(tag[2])) if tag else ("untagged", 3)
    message = {"role": "assistant", **answer(request, job, fan)}
    finish = "tool_calls" if "tool_calls" in message else "stop"
    read, written = len(body) // 4, len(message["content"] or "") // 4
    return {
        "id": f"chatcmpl-{number}",
        "object": "chat.completion",
        "created": 0,
        "model": request["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        },
    }


class Meter:
    def __init__(self) -> None:
        self.latency = 0.0
        self.calls = self.open_calls = self.most_open_calls = 0

    async def route(self, path: bytes, body: bytes) -> Json:
        if path.endswith(b"/chat/completions"):
            return await self.call(body)
        if path == b"/set":
            self.latency = json.loads(body)["latency"]
            self.calls = self.most_open_calls = 0
        return {"total": {"calls": self.calls, "most_open_calls": self.most_open_calls}}

    async def call(self, body: bytes) -> Json:
        self.calls += 1
        reply = completion(body, self.calls)
        if self.latency:
            self.open_calls += 1
            self.most_open_calls = max(self.most_open_calls, self.open_calls)
            await asyncio.sleep(self.latency)
            self.open_calls -= 1
        return reply

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                length = LENGTH.search(head)
                body = await reader.readexactly(int(length[1])) if length else b""
                reply = json.dumps(await self.route(head.split(b" ", 2)[1], body)).encode()
                writer.write(HEAD % len(reply) + reply)
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        finally:
            writer.close()


async def main(port: int) -> None:
    server = await asyncio.start_server(Meter().serve, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1])))
