"""A full-text index of one folder, in an SQLite file that the machine's processes share."""

import fcntl
import hashlib
import logging
import math
import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from shiftboss.core.text import storable
from shiftboss_workers.tools.passages import Passage, Unreadable, is_document, read_passages
from shiftboss_workers.tools.search_terms import match_any, searchable

log = logging.getLogger(__name__)

VERSION = 1  # raise it when the tables, passages or terms change, and indexes are made anew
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
        self.file = home / f"{hashlib.sha256(bytes(folder)).hexdigest()[:16]}-{VERSION}.db"
        self._warned: set[tuple[Path, str]] = set()

    def search(self, query: str, limit: int) -> list[tuple[str, Passage]]:
        """The best passages, each with its file's path."""
        if not (expression := match_any(query)):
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
            stamp = ""  # the fault may pass, so the next look tries again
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
        (row.lastrowid, searchable(title), searchable(passage.text)),
    )


def _forget(db: sqlite3.Connection, path: bytes) -> None:
    db.execute("DELETE FROM terms WHERE rowid IN (SELECT id FROM passages WHERE path = ?)", (path,))
    db.execute("DELETE FROM passages WHERE path = ?", (path,))
    db.execute("DELETE FROM files WHERE path = ?", (path,))
