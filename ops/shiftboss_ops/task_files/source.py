"""Turns a file or a pipe, however it was saved, into text that can be read more than once."""

import codecs
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, TextIO

from shiftboss.core.text import clip
from shiftboss.inputs import LARGEST_BODY
from shiftboss.settings.text import guess_encoding
from shiftboss_ops.task_files.rows import Fault, Note

STANDARD_INPUT = Path("-")
CHUNK = 2**20
NOT_TEXT = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel or Word document",
    b"\x1f\x8b": "a gzip archive",
    b"%PDF-": "a PDF",
    b"{\\rtf": "rich text",
    b"PAR1": "a Parquet file",
}
SAVE_AS_UTF8 = "Save the file as UTF-8."
STRAY_BYTE = re.compile("[\udc80-\udcff]")  # what `surrogateescape` makes of a byte it cannot read
BEYOND_ASCII = re.compile("[^\x00-\x7f\udc80-\udcff]")
OTHER_ALPHABET = re.compile("[\udcc0-\udcff]{4}|[\udc81\udc8d\udc8f\udc90\udc9d]")


@contextmanager
def open_text(path: Path, note: Note) -> Iterator[TextIO]:
    """A temporary copy, with no byte-order marks and with \\n for every line end."""
    with ExitStack() as stack:
        raw = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(path.open("rb"))
        copy = stack.enter_context(TemporaryFile())
        shutil.copyfileobj(raw, copy)
        text = stack.enter_context(TemporaryFile("w+", encoding="utf-8", newline="\n"))
        _transcode(copy, _encoding_of(copy, note), text)
        text.seek(0)
        yield text


def lines(text: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: text.readline(LARGEST_BODY), ""), 1):
        if len(line) == LARGEST_BODY:
            raise Fault(number, f"It is over {LARGEST_BODY >> 20} MiB long. Write a job a line.")
        yield line


def _encoding_of(raw: BinaryIO, note: Note) -> str:
    raw.seek(0)
    head = raw.read(8)
    for signature, kind in NOT_TEXT.items():
        if head.startswith(signature):
            raise Fault(1, f"This is {kind}, not plain text. Save it as CSV or JSON Lines.")
    if (wide := guess_encoding(head)).startswith(("utf-16", "utf-32")):
        return wide
    stray, some_utf8 = None, False
    for line, chunk in _chunks(raw, "utf-8", "surrogateescape"):
        if chunk.isascii():
            continue
        some_utf8 = some_utf8 or bool(BEYOND_ASCII.search(chunk))
        if not stray and (found := STRAY_BYTE.search(chunk)):
            stray = _place(line, found)
        if stray and some_utf8:
            raise Fault(stray[0], f"It is not UTF-8, unlike other text here. {SAVE_AS_UTF8}")
        if found := OTHER_ALPHABET.search(chunk):
            message = f"Its encoding is not UTF-8, UTF-16 or Windows-1252. {SAVE_AS_UTF8}"
            raise Fault(_place(line, found)[0], message)
    if not stray:
        return "utf-8"
    note(f"Read as Windows-1252, in which line {stray[0]} has {stray[1]!r}.")
    return "cp1252"


def _place(first_line: int, stray: re.Match[str]) -> tuple[int, str]:
    """The line of a stray byte, and the text around it as Windows-1252."""
    chunk, at = stray.string, stray.start()
    start = max(chunk.rfind("\n", 0, at) + 1, at - 15)
    around = chunk[start : at + 15].partition("\n")[0].encode("utf-8", "surrogateescape")
    return first_line + chunk.count("\n", 0, at), clip(around.decode("cp1252", "replace"), 40)


def _transcode(raw: BinaryIO, encoding: str, text: TextIO) -> None:
    try:
        for _, chunk in _chunks(raw, encoding, "strict"):
            text.write(chunk.replace("\ufeff", "").rstrip("\x1a"))
    except UnicodeError:
        damaged = (each for each in _chunks(raw, encoding, "replace") if "\ufffd" in each[1])
        line, chunk = next(damaged, (1, ""))
        line += chunk.partition("\ufffd")[0].count("\n")
        raise Fault(line, f"It is not valid {encoding.upper()}. {SAVE_AS_UTF8}") from None


def _chunks(raw: BinaryIO, encoding: str, errors: str) -> Iterator[tuple[int, str]]:
    """The text in pieces, each with the line on which it begins."""
    raw.seek(0)
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    line, held = 1, ""
    while True:
        data = raw.read(CHUNK)
        chunk = held + decoder.decode(data, final=not data)
        end = len(chunk.rstrip("\r")) if data else len(chunk)  # a line end may span two pieces
        chunk, held = re.sub(r"\r\r?\n|\r", "\n", chunk[:end]), chunk[end:]
        yield line, chunk
        line += chunk.count("\n")
        if not data:
            return
