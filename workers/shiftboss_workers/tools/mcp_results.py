"""An MCP server's reply as text and files."""

import base64
import hashlib
import json
import mimetypes
import re
from typing import Any

import mcp.types as types

from shiftboss_workers.tools.mcp_secrets import Secrets
from shiftboss_workers.tools.tool import File, Result, ToolError

_MEDIA_TYPE = re.compile(r"[a-z]{1,20}/[a-z0-9.+-]{1,100}")


def result_of(reply: types.CallToolResult, secrets: Secrets) -> Result:
    parts = [_part(block) for block in reply.content]
    texts = [part for part in parts if isinstance(part, str)]
    files = list(dict.fromkeys(part for part in parts if isinstance(part, File)))
    if _adds_to(texts, reply.structured_content):
        texts.append(json.dumps(reply.structured_content, ensure_ascii=False))
    if reply.is_error:
        raise ToolError(secrets.out_of_message("\n".join(texts)) or "The server gave no reason.")
    texts += [f"Made the file {file.name}." for file in files]
    return Result(secrets.out_of_result("\n".join(texts)), files)


def _part(block: types.ContentBlock) -> str | File:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return _file(block.type, block.mime_type, block.data)
        case types.EmbeddedResource(resource=types.BlobResourceContents() as resource):
            return _file("file", resource.mime_type, resource.blob)
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource_text):
            return resource_text.text
    return block.model_dump_json(exclude_none=True)


def _file(stem: str, claimed_type: str | None, data: str) -> str | File:
    try:
        content = base64.b64decode(data)
    except ValueError:
        return f"The server sent a broken {stem}."
    media_type = (claimed_type or "").partition(";")[0].strip().lower()
    if not _MEDIA_TYPE.fullmatch(media_type):
        media_type = "application/octet-stream"
    ending = re.sub("[^a-z0-9.]", "", mimetypes.guess_extension(media_type) or ".bin")
    return File(f"{stem}-{hashlib.sha256(content).hexdigest()[:16]}{ending}", media_type, content)


def _adds_to(texts: list[str], structured: Any) -> bool:
    """Most servers send the same value both ways, some wrapped as {"result": value}."""
    if structured is None:
        return False
    values = [_parsed(text) for text in texts]
    same = [*texts, *values, texts, values]
    return structured not in [*values, *({"result": value} for value in same)] or not texts


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
