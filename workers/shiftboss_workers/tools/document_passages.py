"""Cuts a text, Markdown, PDF or HTML file into passages that know their page or heading."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from html.parser import HTMLParser
from itertools import pairwise
from pathlib import Path

from shiftboss.errors import ConfigError, how_to_install
from shiftboss.util.text import clip, decode_text, guess_encoding, storable

LARGEST_FILE_MB = 50
PASSAGE_CHARS = 1200
BREAKS = (r"\n\n", r"[.!?]\s|[\u3002\uff01\uff1f]", r"\n", r"\s")  # the best come first
FRONT_MATTER = re.compile(r"---[ \t]*\n.*?\n---[ \t]*\n", re.DOTALL)


class Unreadable(Exception):
    """The file's content cannot be used. The message gives cause and remedy."""


@dataclass(frozen=True)
class Passage:
    page: int | None
    heading: str
    text: str


def is_document(path: Path) -> bool:
    return path.suffix.lower() in _READERS


def read_passages(path: Path) -> list[Passage]:
    """Raises Unreadable or OSError, and ConfigError if a library is missing."""
    if path.stat().st_size > LARGEST_FILE_MB * 2**20:
        raise Unreadable(f"It is over {LARGEST_FILE_MB} MB. Split it.")
    raw = path.read_bytes()
    try:
        parts = list(_READERS[path.suffix.lower()](raw))
    except (Unreadable, ConfigError):
        raise
    except UnicodeDecodeError:
        raise Unreadable("Its encoding is not known. Save it as UTF-8.") from None
    except Exception as error:  # a parser can raise anything at a damaged file
        raise Unreadable(f"It is damaged ({type(error).__name__}). Save it again.") from None
    return [
        Passage(part.page, storable(clip(part.heading, 200)), storable(text))
        for part in parts
        for text in _cut(part.text)
    ]


def _cut(text: str) -> Iterator[str]:
    text = re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip() for line in text.splitlines()))
    start = 0
    while start < len(text):
        end = start + _first_length(text[start : start + PASSAGE_CHARS + 1])
        if piece := text[start:end].strip():
            yield piece
        start = end


def _first_length(text: str) -> int:
    if len(text) > PASSAGE_CHARS:
        for pattern in BREAKS:
            found = re.compile(pattern).finditer(text, PASSAGE_CHARS // 3, PASSAGE_CHARS)
            if ends := [match.end() for match in found]:
                return ends[-1]
    return PASSAGE_CHARS


def _text_of(raw: bytes) -> str:
    text = decode_text(raw).rstrip("\0")
    if text.count("\0") > 1 + len(text) // 1000:  # a stray one should not cost the document
        raise Unreadable("It is not text: it is full of NUL bytes. Save it as UTF-8.")
    return text.replace("\0", "")


def _missing(package: str) -> ConfigError:
    return ConfigError(f"document_retrieval needs {package}. {how_to_install('tools')}")


def _plain(raw: bytes) -> Iterator[Passage]:
    yield Passage(None, "", _text_of(raw))


def _html(raw: bytes) -> Iterator[Passage]:
    return _under_headings(_html_sections(_decode_html(raw)))


def _markdown(raw: bytes) -> Iterator[Passage]:
    return _under_headings(_markdown_sections(_text_of(raw)))


def _markdown_sections(text: str) -> Iterator[tuple[int, str, str]]:
    try:
        from markdown_it import MarkdownIt
    except ImportError:
        raise _missing("markdown-it-py") from None
    if front := FRONT_MATTER.match(text):  # its closing line would make a heading of it
        text = f"```\n{front[0]}```\n{text[front.end() :]}"
    lines, tokens = text.split("\n"), MarkdownIt().disable("inline").parse(text)
    level, heading, start = 0, "", 0
    for at, token in enumerate(tokens):
        if token.type == "heading_open" and token.map:
            yield level, heading, "\n".join(lines[start : token.map[0]])
            level, heading, start = int(token.tag[1]), tokens[at + 1].content, token.map[1]
    yield level, heading, "\n".join(lines[start:])


def _under_headings(sections: Iterator[tuple[int, str, str]]) -> Iterator[Passage]:
    """Each section is named by its own heading and those above it."""
    trail: dict[int, str] = {}
    for (level, heading, text), (next_level, _, _) in pairwise([*sections, (0, "", "")]):
        trail = {above: name for above, name in trail.items() if above < level} | {level: heading}
        if not text.strip() and next_level <= level:  # no passage below will carry this heading
            text = heading
        yield Passage(None, " > ".join(filter(None, trail.values())), text)


def _pdf(raw: bytes) -> Iterator[Passage]:
    try:
        import pypdf
    except ImportError:
        raise _missing("pypdf") from None
    try:
        texts = [page.extract_text() for page in pypdf.PdfReader(io.BytesIO(raw)).pages]
    except (pypdf.errors.FileNotDecryptedError, pypdf.errors.DependencyError):
        raise Unreadable("It is encrypted. Save a copy without a password.") from None
    if not any(text.strip() for text in texts):
        raise Unreadable("It holds no text. If it is a scan, run it through OCR.")
    return (Passage(number, "", text) for number, text in enumerate(texts, 1))


_READERS: dict[str, Callable[[bytes], Iterator[Passage]]] = {
    **dict.fromkeys((".txt", ".text", ".rst"), _plain),
    **dict.fromkeys((".md", ".markdown"), _markdown),
    **dict.fromkeys((".html", ".htm", ".xhtml"), _html),
    ".pdf": _pdf,
}


# The text that a reader of an HTML page would see.

DECLARED = re.compile(rb"<(?:meta[^>]*charset|\?xml[^>]*encoding)\s*=\s*[\"']?([\w-]+)", re.I)
AS_BROWSERS_READ = {
    "ascii": "cp1252",
    "iso8859-1": "cp1252",
    "gb2312": "gb18030",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}
UNSEEN = {"script", "style", "template", "noscript", "nav"}
HEADINGS = {"title": 0} | {f"h{level}": level for level in range(1, 7)}
GAPS = {
    **dict.fromkeys(("p", "pre", "blockquote", "table", "ul", "ol", "dl", "hr"), "\n\n"),
    **dict.fromkeys(("br", "div", "li", "tr", "dt", "dd", "caption", "figcaption"), "\n"),
    **dict.fromkeys(("section", "article", "aside", "header", "footer", "main"), "\n"),
    **dict.fromkeys(("address", "summary", "option", "button", "legend"), "\n"),
}


def _decode_html(raw: bytes) -> str:
    """Bytes that are plainly Unicode outrank the page's own word, which editors leave stale."""
    declared = DECLARED.search(raw[:4096])
    if declared and (raw.isascii() or guess_encoding(raw) == "cp1252"):
        try:
            name = codecs.lookup(declared[1].decode()).name
            if not name.startswith("utf"):
                return raw.decode(AS_BROWSERS_READ.get(name, name), "replace")
        except LookupError:
            pass
    return decode_text(raw)


def _html_sections(markup: str) -> Iterator[tuple[int, str, str]]:
    """The level, heading and text of each section. The page's title has level 0."""
    page = _Page()
    page.feed(markup)
    page.close()
    for level, heading, body in page.sections:
        lines = (" ".join(line.split()).strip("| ") for line in "".join(body).split("\n"))
        yield level, " ".join("".join(heading).split()), "\n".join(lines)


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.sections: list[tuple[int, list[str], list[str]]] = [(0, [], [])]
        self._unseen: list[str] = []
        self._in_heading = self._in_pre = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        is_tooltip = tag == "title" and len(self.sections) > 1  # of a drawing
        if tag in UNSEEN or is_tooltip:
            self._unseen.append(tag)
        elif self._unseen:
            return
        elif tag in HEADINGS:
            self.sections.append((HEADINGS[tag], [], []))
            self._in_heading = True
        elif tag in ("td", "th"):
            self._write(" | ")
        elif tag in GAPS:
            self._in_heading &= tag in ("br", "div")  # any other ends a heading left open
            self._in_pre |= tag == "pre"
            self._write(GAPS[tag])

    def handle_endtag(self, tag: str) -> None:
        if tag in self._unseen:
            del self._unseen[self._unseen.index(tag) :]
        elif self._unseen:
            return
        elif tag in HEADINGS:
            self._in_heading = False
        elif tag in GAPS and tag not in ("br", "li", "tr"):
            self._in_pre &= tag != "pre"
            self._write(GAPS[tag])

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self._write(data if self._in_pre else data.replace("\n", " "))

    def _write(self, text: str) -> None:
        _, heading, body = self.sections[-1]
        (heading if self._in_heading else body).append(text)
