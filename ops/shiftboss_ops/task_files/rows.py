"""What the reader of each format yields, and how the names in a file are compared."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

Note = Callable[[str], None]  # tells the user how their file was understood


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    values: dict[str, Any]
    separator: str | None = None  # of the table that it is from


class Fault(Exception):
    """A reader yields one for a bad row, and raises one when it cannot go on."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(f"line {line}: {message}")


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """The same for `Max cost (USD)`, `maxCostUsd` and `max_cost_usd`."""
    return re.sub(r"[\s_.()\u200b-]", "", unicodedata.normalize("NFKC", name).casefold())
