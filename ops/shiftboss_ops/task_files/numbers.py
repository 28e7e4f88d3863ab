"""Reads a number as a person or a spreadsheet wrote it, and refuses one with two readings."""

import re
import unicodedata

from shiftboss.core.text import clip

CURRENCY = re.compile(r"^(US)?\$|^USD|\$$|USD$", re.IGNORECASE)
GROUP_SPACE = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))")
PLAIN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,3})?", re.IGNORECASE)
GROUPED = re.compile(r"([1-9]\d{0,2}([.,])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")


def read_number(written: str, *, money: bool, separator: str | None) -> float:
    """Raises ValueError, with a message for the user."""
    text = unicodedata.normalize("NFKC", written).strip()
    text = GROUP_SPACE.sub("", CURRENCY.sub("", text).strip() if money else text)
    plain, grouped = PLAIN.fullmatch(text), GROUPED.fullmatch(text)
    if plain and grouped:  # such as 1,250 or 1.250
        thousands = grouped[2] == ("." if separator == ";" else ",")
        if thousands and not money:
            plain = None
        elif thousands or not money or grouped[2] == ",":
            whole, fraction = text.split(grouped[2])
            small = f"{whole}.{fraction}0"
            raise ValueError(f"{written!r} has two readings. Write {whole}{fraction} or {small}")
    if plain:
        return float(text.replace(",", "."))
    if grouped:
        return float(f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}")
    example = "dollars, such as 0.50" if money else "digits only, such as 3600"
    raise ValueError(f"{clip(written, 40)!r} is not a number. Write {example}, or leave it empty")
