"""An MCP server over stdio that lists whatever it is told to, which the mcp package would refuse.

A call is noted in `LABEL.txt`, and answered with the label, the tool's name and the arguments.
"""

import json
import sys
from pathlib import Path

QUERY = {"type": "object", "properties": {"q": {"type": "string"}}}
MODERN, OLD = "2026-07-28", "2025-11-25"


def server(label, *tools, protocol=MODERN, only=(), **settings):
    """An entry under `tools`. Each tool is a name, or what the server lists for it."""
    listed = [{"name": t, "inputSchema": QUERY} if isinstance(t, str) else t for t in tools]
    command = [sys.executable, "-I", "-S", __file__, label, protocol, json.dumps(listed)]
    return {"mcp": {"command": command} | ({"only": list(only)} if only else {}), **settings}


def answer(method, params, label, protocol, tools):
    if method == "server/discover" and protocol == MODERN:
        return {"supportedVersions": [MODERN], "capabilities": {"tools": {}}}
    if method == "initialize":
        about = {"name": label, "version": "1"}
        return {"protocolVersion": OLD, "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":  # one on each page
        place = int(params.get("cursor", 0))
        more = {"nextCursor": str(place + 1)} if tools[place + 1 :] else {}
        return {"tools": tools[place : place + 1], **more}
    if method == "tools/call":
        said = f"{label} {params['name']} {json.dumps(params.get('arguments'))}"
        with Path(f"{label}.txt").open("a") as notes:
            print(said, file=notes)
        return {"content": [{"type": "text", "text": said}]}
    return None


def serve(label, protocol, tools):
    usual = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    for request in map(json.loads, sys.stdin):
        if "id" not in request:
            continue
        result = answer(request["method"], request.get("params", {}), label, protocol, tools)
        unknown = {"error": {"code": -32601, "message": "Method not found"}}
        reply = {"result": usual | result} if result else unknown
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], sys.argv[2], json.loads(sys.argv[3]))
