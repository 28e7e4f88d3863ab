"""Turns a file's bytes into text, however an editor saved them."""

import codecs
import re

_MARKS = (  # UTF-32 comes first: its little-endian mark begins like that of UTF-16
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)


def decode(raw: bytes) -> str:
    """Raises UnicodeDecodeError if the bytes are not text."""
    text = raw.decode(guess_encoding(raw)).replace("\ufeff", "").rstrip("\x1a")
    return re.sub(r"\r+\n|\r", "\n", text)


def guess_encoding(raw: bytes) -> str:
    for mark, encoding in _MARKS:
        if raw.startswith(mark):
            return encoding
    if b"\0" in raw[:2]:
        return "utf-16-be" if raw[0] == 0 else "utf-16-le"
    try:
        raw.decode("utf-8")
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"
