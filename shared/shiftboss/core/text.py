"""Reading and trimming text that a user or a model wrote."""

import json
import re
from typing import Any

UNSTORABLE = re.compile("[\x00\ud800-\udfff]")  # PostgreSQL refuses NUL; UTF-8, lone surrogates
OBJECT_START = re.compile(r'\{\s*"')
FENCED = re.compile(r"```[ \t]*([\w+-]*)[ \t]*\r?\n(.*?)(?:```|\Z)", re.DOTALL)
MOST_STARTS_TRIED = 200  # keeps a reply made of braces from costing quadratic time


def storable(text: str) -> str:
    return UNSTORABLE.sub("\ufffd", text)


def clip(text: str, width: int) -> str:
    """One line of at most `width` characters."""
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 1] + "…"


def shorten(text: str, longest: int) -> str:
    """The beginning and the end of a text, and a note of what stood between."""
    if len(text) <= longest:
        return text
    head, tail = text[: longest - longest // 4], text[len(text) - longest // 4 :]
    return f"{head}\n[… {len(text) - longest:,} characters left out …]\n{tail}"


def code_in(text: str, language: str) -> str:
    """The last fenced block of that language, or else the last unlabelled one, or else it all."""
    blocks = [(label.lower(), code) for label, code in FENCED.findall(text)]
    named = [code for label, code in blocks if label.startswith(language[:2])]
    return str((named or [code for label, code in blocks if not label] or [text])[-1]).strip()


def find_object(text: str, key: str) -> dict[str, Any] | None:
    """The last JSON object in a reply that has `key`, whatever fence or reasoning is around it."""
    found, position = None, 0
    for _ in range(MOST_STARTS_TRIED):
        start = OBJECT_START.search(text, position)
        if start is None:
            break
        try:
            value, position = json.JSONDecoder(strict=False).raw_decode(text, start.start())
        except (ValueError, RecursionError):
            position = start.end()
        else:
            found = value if key in value else found
    return found


def strict_object(**properties: dict[str, Any]) -> dict[str, Any]:
    """A JSON Schema in the form that providers' strict mode needs."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
