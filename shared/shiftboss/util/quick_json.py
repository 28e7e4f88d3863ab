"""JSON on every job's path. pydantic's is several times as fast as the standard library's, which
steps in for what it refuses: half a surrogate pair, or very deep nesting.
"""

import json
import re
from dataclasses import asdict
from itertools import islice
from typing import Any

from pydantic_core import from_json, to_json

# Up to the next comma or opening bracket that is not in a string.
_TO_NEXT_VALUE = re.compile(rb'(?:[^",{\[]++|"(?:[^"\\]++|\\.?)*+"?)*+(?:[,{\[]|\Z)', re.DOTALL)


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


def has_more_values(text: bytes, most: int) -> bool:
    """Without parsing it, which can take 30 times its size."""
    if sum(map(text.count, b",{[")) < most:
        return False
    return sum(1 for _ in islice(_TO_NEXT_VALUE.finditer(text), most + 2)) > most + 1


def decode(text: str | bytes) -> Any:
    try:
        return from_json(text)
    except (ValueError, TypeError):
        return json.loads(text)
