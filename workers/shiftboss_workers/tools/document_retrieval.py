"""The built-in tool `document_retrieval`, which finds passages in a folder of documents."""

import fcntl
import hashlib
import logging
import math
import os
import sqlite3
import threading
import time
import unicodedata
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import regex

from shiftboss.errors import ConfigError
from shiftboss.util.files import make_private_folder, prepare_data_dir
from shiftboss.util.text import storable, strict_object
from shiftboss_workers.tools.document_passages import (
    Passage,
    Unreadable,
    is_document,
    read_passages,
)
from shiftboss_workers.tools.tool import Entry, Invocation, Result, Source, Tool, ToolError

log = logging.getLogger(__name__)

REFRESH_EVERY_SECONDS = 10.0
DESCRIPTION = (
    "Search the user's documents by keywords. Gives the best passages, each with its source. "
    "If they do not hold the answer, search again with other words."
)
PARAMETERS = strict_object(
    query={"type": "string", "description": "Words that the passage is likely to contain."}
)


class DocumentRetrieval(Source):
    def __init__(self, entry: Entry) -> None:
        super().__init__(entry)
        self._setting = f"tools.{entry.name}.path"
        self._folder = entry.folder / (entry.settings.path or "")
        self._index = Index(self._folder, entry.data_dir / "documents")
        self._starting = threading.Lock()
        self._refreshed_at: float | None = None

    def tools(self) -> Sequence[Tool]:
        with self._starting:
            if self._refreshed_at is None:
                self._refresh()
        return [Tool(self._entry.name, DESCRIPTION, PARAMETERS, self._run)]

    def _run(self, call: Invocation) -> Result:
        try:
            if time.monotonic() - (self._refreshed_at or 0) >= REFRESH_EVERY_SECONDS:
                self._refresh(call.seconds / 2)
            found = self._index.search(call.arguments["query"], self._entry.settings.max_results)
        except (ConfigError, sqlite3.Error) as error:  # its text may name this machine's folders
            log.warning("%s cannot search. %s", self._entry.name, error)
            raise ToolError(
                "The documents cannot be searched just now. The worker's log says what to mend."
            ) from None
        quotes = [_quote(rank, *hit) for rank, hit in enumerate(found, 1)]
        return Result("\n\n".join(quotes) or "No passage matches. Try other words.")

    def _refresh(self, seconds: float | None = None) -> None:
        self._check_folder()
        try:
            prepare_data_dir(self._entry.data_dir)
            make_private_folder(self._index.file.parent)  # the index holds the documents' text
            self._index.update(seconds)
        except (OSError, sqlite3.Error) as error:
            raise ConfigError(
                f"Cannot keep the index for {self._setting} in {self._entry.data_dir}: {error}. "
                "Set fleet.data_dir to a folder that you can write to."
            ) from None
        self._refreshed_at = time.monotonic()

    def _check_folder(self) -> None:
        try:
            os.scandir(self._folder).close()
        except OSError as error:
            raise ConfigError(
                f"{self._setting} is {self._folder}, which cannot be opened as a folder: "
                f"{error.strerror}. Name the folder that holds the documents."
            ) from None


def _quote(rank: int, path: str, passage: Passage) -> str:
    place = f"page {passage.page}" if passage.page else passage.heading
    return f"[{rank}] {', '.join(filter(None, (path, place)))}\n{passage.text}"


# A full-text index of one folder, in an SQLite file that the machine's processes share.

INDEX_VERSION = 1  # raise it when tables, passages or terms change, and indexes are made anew
DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
TABLES = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp TEXT);
CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, path BLOB, page, heading, text);
CREATE INDEX IF NOT EXISTS passages_by_path ON passages (path);
CREATE VIRTUAL TABLE IF NOT EXISTS terms USING fts5(
    title, body, tokenize = "porter unicode61 remove_diacritics 2 categories 'L* N* M*'"
);
"""
BEST = """
SELECT path, page, heading, text FROM terms JOIN passages ON id = terms.rowid
WHERE terms MATCH ? ORDER BY bm25(terms, 2.0, 1.0), path, id LIMIT ?
"""


class Index:
    def __init__(self, folder: Path, home: Path) -> None:
        self._folder = folder
        self.file = home / f"{hashlib.sha256(bytes(folder)).hexdigest()[:16]}-{INDEX_VERSION}.db"
        self._warned: set[tuple[Path, str]] = set()

    def search(self, query: str, limit: int) -> list[tuple[str, Passage]]:
        """The best passages, each with its file's path."""
        if not (expression := _match_any(query)):
            return []
        with closing(sqlite3.connect(self.file)) as db:
            rows = db.execute(BEST, (expression, limit)).fetchall()
        return [(path.decode(errors="replace"), Passage(*rest)) for path, *rest in rows]

    def update(self, seconds: float | None = None) -> None:
        """Read what has changed. Given `seconds`, it waits for nobody and may leave some unread."""
        with self.file.with_suffix(".lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | (0 if seconds is None else fcntl.LOCK_NB))
            except BlockingIOError:
                return
            deadline = math.inf if seconds is None else time.monotonic() + seconds
            try:
                self._catch_up(deadline)
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode & 0xFF not in DAMAGED:
                    raise
                log.warning("The index of %s is damaged, and is made anew.", self._folder)
                for file in self.file.parent.glob(f"{self.file.name}*"):
                    file.unlink(missing_ok=True)
                self._catch_up(deadline)

    def _catch_up(self, deadline: float) -> None:
        found = self._stamps()
        with closing(sqlite3.connect(self.file)) as db:
            db.executescript(TABLES)
            known = dict(db.execute("SELECT path, stamp FROM files"))
            with db:
                for path in known.keys() - found.keys():
                    _forget(db, path)
            for path, stamp in sorted(found.items() - known.items()):
                self._read(db, path, stamp)
                if time.monotonic() > deadline:
                    return

    def _read(self, db: sqlite3.Connection, path: bytes, stamp: str) -> None:
        file = self._folder / os.fsdecode(path)
        passages = []
        try:
            passages = read_passages(file)
        except Unreadable as error:
            self._warn(file, str(error))
        except OSError as error:
            self._cannot_open(error, file)
            stamp = ""  # the error may pass, so the next update tries again
        with db:
            _forget(db, path)
            db.execute("INSERT INTO files VALUES (?, ?)", (path, stamp))
            for passage in passages:
                _add(db, path, passage)

    def _stamps(self) -> dict[bytes, str]:
        """For each document, a value that changes when the file does."""
        root, stamps = self._folder.resolve(), {}
        for parent, folders, names in os.walk(root, onerror=self._cannot_open):
            folders[:] = [name for name in folders if not name.startswith(".")]
            for file in (Path(parent, name) for name in names if not name.startswith(".")):
                try:
                    if is_document(file) and _lies_in(root, file):
                        now = file.stat()
                        stamp = f"{now.st_size} {now.st_mtime_ns} {now.st_ctime_ns}"
                        stamps[bytes(file.relative_to(root))] = stamp
                except OSError as error:
                    self._cannot_open(error, file)
        return stamps

    def _cannot_open(self, error: OSError, file: Path | None = None) -> None:
        self._warn(file or Path(error.filename), f"{error.strerror}. Check that you can open it.")

    def _warn(self, file: Path, why: str) -> None:
        if (file, why) not in self._warned:
            self._warned.add((file, why))
            log.warning("%s is left out of the search. %s", storable(str(file)), why)


def _lies_in(root: Path, file: Path) -> bool:
    return file.is_file() and (not file.is_symlink() or file.resolve().is_relative_to(root))


def _add(db: sqlite3.Connection, path: bytes, passage: Passage) -> None:
    row = db.execute(
        "INSERT INTO passages (path, page, heading, text) VALUES (?, ?, ?, ?)",
        (path, passage.page, passage.heading, passage.text),
    )
    title = f"{Path(path.decode(errors='replace')).with_suffix('')} {passage.heading}"
    db.execute(
        "INSERT INTO terms (rowid, title, body) VALUES (?, ?, ?)",
        (row.lastrowid, _searchable(title), _searchable(passage.text)),
    )


def _forget(db: sqlite3.Connection, path: bytes) -> None:
    db.execute("DELETE FROM terms WHERE rowid IN (SELECT id FROM passages WHERE path = ?)", (path,))
    db.execute("DELETE FROM passages WHERE path = ?", (path,))
    db.execute("DELETE FROM files WHERE path = ?", (path,))


# The words by which a passage is found, and the words of a query.

MOST_TERMS = 64
WORD = regex.compile(r"[\p{L}\p{N}\p{M}]+")
# These scripts put no space between words, so they are found by pairs of characters.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}]"
UNSPACED_RUN = regex.compile(rf"{_UNSPACED}+(?:\n{_UNSPACED}+)*")
HYPHENATED = regex.compile(r"(?<!\p{L})(\p{L}++)-\n(\p{Ll}+)")
# In a small folder these are rare enough to outrank the words that matter.
STOP_WORDS = frozenset(
    WORD.findall(
        "a an and are as at be by can did do does for from has have how i in is it many much my "
        "of on or our s that the there this to was we were what when where which who why with you"
    )
)


def _searchable(text: str) -> str:
    text = HYPHENATED.sub(r"\1 \2 \1\2", _folded(text))
    return UNSPACED_RUN.sub(lambda run: f" {_pairs(run[0])} {' '.join(run[0])} ", text)


def _match_any(query: str) -> str:
    """An FTS5 expression in which each word is quoted, so that none is an operator."""
    words = WORD.findall(UNSPACED_RUN.sub(lambda run: f" {_pairs(run[0])} ", _folded(query)))
    keywords = [word for word in words if word not in STOP_WORDS] or words
    return " OR ".join(f'"{word}"' for word in list(dict.fromkeys(keywords))[:MOST_TERMS])


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("\xad", "")


def _pairs(run: str) -> str:
    run = run.replace("\n", "")
    return " ".join(run[at : at + 2] for at in range(max(len(run) - 1, 1)))
