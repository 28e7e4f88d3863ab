"""JSON on every job's path. pydantic's is several times as fast as the standard library's, which
steps in for what it refuses: half a surrogate pair, or very deep nesting.
"""

import json
from dataclasses import asdict
from typing import Any

from pydantic_core import from_json, to_json


def encode(value: object) -> bytes:
    """Compact UTF-8. A dataclass becomes an object."""
    try:
        return to_json(value)
    except ValueError:
        return json.dumps(value, separators=(",", ":"), default=asdict).encode()


def encode_for_others(value: object) -> bytes:
    """Half a surrogate pair becomes a question mark, since strict readers refuse its escape."""
    try:
        return to_json(value)
    except ValueError:
        return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def decode(text: str | bytes) -> Any:
    try:
        return from_json(text)
    except (ValueError, TypeError):
        return json.loads(text)
