"""The built-in tool that finds passages in a folder of documents."""

import logging
import os
import sqlite3
import threading
import time
from collections.abc import Sequence

from shiftboss.core.text import strict_object
from shiftboss.errors import ConfigError
from shiftboss.folders import make_private_folder, prepare_data_dir
from shiftboss_workers.tools.document_index import Index
from shiftboss_workers.tools.passages import Passage
from shiftboss_workers.tools.tool import Entry, Invocation, Result, Tool, ToolError

log = logging.getLogger(__name__)

LOOK_EVERY_SECONDS = 10.0
DESCRIPTION = (
    "Search the user's documents by keywords. Gives the best passages, each with its source. "
    "If they do not hold the answer, search again with other words."
)
PARAMETERS = strict_object(
    query={"type": "string", "description": "Words that the passage is likely to contain."}
)


class DocumentRetrieval:
    def __init__(self, entry: Entry) -> None:
        self._entry = entry
        self._setting = f"tools.{entry.name}.path"
        self._folder = entry.folder / (entry.settings.path or "")
        self._index = Index(self._folder, entry.data_dir / "documents")
        self._starting = threading.Lock()
        self._looked_at: float | None = None

    def tools(self) -> Sequence[Tool]:
        with self._starting:
            if self._looked_at is None:
                self._look()
        return [Tool(self._entry.name, DESCRIPTION, PARAMETERS, self._run)]

    def close(self) -> None:
        """Nothing stays open between calls."""

    def _run(self, call: Invocation) -> Result:
        try:
            if time.monotonic() - (self._looked_at or 0) >= LOOK_EVERY_SECONDS:
                self._look(call.seconds / 2)
            found = self._index.search(call.arguments["query"], self._entry.settings.max_results)
        except (ConfigError, sqlite3.Error) as error:  # its text may name this machine's folders
            log.warning("%s cannot search. %s", self._entry.name, error)
            raise ToolError(
                "The documents cannot be searched just now. The worker's log says what to mend."
            ) from None
        quotes = [_quote(rank, *hit) for rank, hit in enumerate(found, 1)]
        return Result("\n\n".join(quotes) or "No passage matches. Try other words.")

    def _look(self, seconds: float | None = None) -> None:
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
        self._looked_at = time.monotonic()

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
