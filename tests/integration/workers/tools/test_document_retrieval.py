import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

from shiftboss.api_types import ToolContext
from shiftboss.errors import ConfigError
from shiftboss.settings.schema import ToolSettings
from shiftboss_workers.tools import document_retrieval
from shiftboss_workers.tools.document_passages import PASSAGE_CHARS, read_passages
from shiftboss_workers.tools.document_retrieval import DocumentRetrieval
from shiftboss_workers.tools.tool import Entry, Invocation, ToolError
from tests.support.pdf import pdf

CONTEXT = ToolContext(job_id="job", tenant="default", metadata={}, key="key")
MENU = "The café\ncharges €3."
LEAVE = """---
owner: Ann
---
# Leave
Ask your manager.

Holidays
--------
Staff get 27 days of holiday a year.
```
# not a heading
```
## Sickness
Call in before nine.
"""
PAGE = """<title>Parking</title><style>p { colour: teal }</style><nav>Home</nav>
<h1>Permits</h1><script>let teal = "<p>"</script><p>A per<b>mit</b> costs
&euro;40.<table><tr><th>Zone<th>Spaces<tr><td>North<td>12</table>"""


class Shelf:
    def __init__(self, root):
        self.folder, self.data_dir = root / "handbook", root / "data"
        self.folder.mkdir()

    def put(self, name, content):
        file = self.folder / name
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def start(self, **settings):
        settings = ToolSettings(path=self.folder, **settings)
        [tool] = DocumentRetrieval(Entry("docs", settings, self.folder, self.data_dir)).tools()
        return lambda query: tool.run(Invocation({"query": query}, CONTEXT, 30)).text


@pytest.fixture
def shelf(tmp_path):
    return Shelf(tmp_path)


def sources(text):
    return [line[4:] for line in text.splitlines() if line.startswith("[")]


def test_passages_are_ranked_and_name_their_page_or_heading(shelf):
    shelf.put("staff/leave.md", LEAVE)
    shelf.put("parking.HTM", PAGE)
    shelf.put("Travel.PDF", pdf("Trains first.", "Hotels are reim-\nbursed, but not on holiday."))
    shelf.put("notes.txt", "How many? How do we know? What is there to do?")
    search = shelf.start()
    best = ["staff/leave.md, Leave > Holidays", "Travel.PDF, page 2"]
    assert sources(search("How many holidays do we get?")) == best
    assert sources(shelf.start(max_results=1)("holidays a year")) == best[:1]
    assert sources(search("heading")) == best[:1]
    assert sources(search("reimbursing")) == best[1:]
    assert search("calling") == "[1] staff/leave.md, Leave > Sickness\nCall in before nine."
    assert search("permit") == (
        "[1] parking.HTM, Parking > Permits\nA permit costs €40.\n\nZone | Spaces\nNorth | 12"
    )
    assert search("teal home") == "No passage matches. Try other words."


def test_query_is_never_search_syntax(shelf):
    shelf.put("a.txt", "Badges open the gate.")
    search = shelf.start()
    for query in ['"gate', "NOT gate*", "title:gate AND (", "NEAR(gate", "-gate\0\ud800"]:
        assert sources(search(query)) == ["a.txt"]
    assert not sources(search("") + search('"*"') + search("\u0301"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_text_is_read_however_it_was_saved(shelf, encoding):
    shelf.put("a.txt", MENU.replace("\n", "\r\n").encode(encoding))
    assert shelf.start()("CAFE") == f"[1] a.txt\n{MENU}"


@pytest.mark.parametrize(
    ("declared", "encoding", "text", "query"),
    [
        ("Shift_JIS", "cp932", "有給休暇は年に二十日です。", "休暇は何日"),
        ("gb2312", "gbk", "员工每年有十五天年假。", "假"),
        ("windows-1251", "cp1251", "Отпуск длится месяц.", "отпуск"),
        ("iso-8859-1", "cp1252", "Café: €3", "café"),
        ("iso-8859-1", "utf-8", "Straße", "strasse"),
        ("no-such-set", "cp1252", "Café", "café"),
    ],
)
def test_html_is_read_in_its_own_charset(shelf, declared, encoding, text, query):
    shelf.put("a.html", f'<meta charset="{declared}"><p>{text}'.encode(encoding))
    assert shelf.start()(query) == f"[1] a.html\n{text}"


def test_long_text_is_cut_at_sentences_and_nothing_is_lost(shelf):
    text = " ".join(f"Rule {number} holds." for number in range(400))
    pieces = [passage.text for passage in read_passages(shelf.put("a.txt", text))]
    assert " ".join(pieces) == text
    assert all(len(piece) <= PASSAGE_CHARS and piece.endswith(".") for piece in pieces)


def test_unreadable_files_are_skipped_with_a_warning(shelf, caplog):
    bad = {
        "broken.pdf": (pdf("gate")[:200], "damaged"),
        "locked.pdf": (pdf("gate", password="secret"), "encrypted"),
        "scan.pdf": (pdf(""), "OCR"),
        "binary.txt": (b"gate\0\0\1", "not text"),
    }
    for name, (content, _) in bad.items():
        shelf.put(name, content)
    shelf.put("no-changes.pdf", pdf("gate", password=""))
    assert sources(shelf.start()("gate")) == ["no-changes.pdf, page 1"]
    for name, (_, why) in bad.items():
        assert any(name in line and why in line for line in caplog.messages)


def test_stray_nul_does_not_cost_the_document(shelf):
    shelf.put("a.txt", "The ga\0te is open.\0\0\0")
    assert shelf.start()("gate") == "[1] a.txt\nThe gate is open."


def test_only_visible_files_within_the_folder_are_read(shelf, tmp_path):
    shelf.put(".draft.txt", "gate")
    shelf.put(".git/a.txt", "gate")
    (tmp_path / "outside.txt").write_text("gate")
    (shelf.folder / "file.txt").symlink_to(tmp_path / "outside.txt")
    (shelf.folder / "folder").symlink_to(tmp_path)
    (shelf.folder / "loop.txt").symlink_to("loop.txt")
    (shelf.folder / "within.txt").symlink_to(shelf.put("plain", "gate"))
    os.mkfifo(shelf.folder / "pipe.txt")
    assert sources(shelf.start()("gate")) == ["within.txt"]


def test_changes_are_noticed_and_nothing_else_is_read_again(shelf, monkeypatch, caplog):
    monkeypatch.setattr(document_retrieval, "REFRESH_EVERY_SECONDS", 0)
    for name in ("kept.txt", "changed.txt", "removed.txt", "broken.pdf"):
        shelf.put(name, "gate")
    shelf.start()
    search = shelf.start()
    shelf.put("added.txt", "gate")
    shelf.put("changed.txt", "a door")
    (shelf.folder / "removed.txt").unlink()
    assert sources(search("gate")) == ["added.txt", "kept.txt"]
    assert sources(search("door")) == ["changed.txt"]
    assert caplog.text.count("broken.pdf") == 1


STARTER = """
import sys
from pathlib import Path
from shiftboss_workers.tools.document_retrieval import Index
index = Index(Path(sys.argv[1]), Path(sys.argv[2]))
print(flush=True)
sys.stdin.read()
index.update()
print(len(index.search("gate", 1000)))
"""


def test_processes_that_start_together_read_each_file_once(shelf, tmp_path):
    for number in range(100):
        shelf.put(f"{number}.txt", "gate")
    shelf.put("binary.txt", b"gate\0\0\1")
    command = [sys.executable, "-c", STARTER, shelf.folder, tmp_path]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with ExitStack() as stack:
        starters = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(3)]
        for starter in starters:
            starter.stdout.readline()
        for starter in starters:
            starter.stdin.close()
        assert [int(starter.stdout.read()) for starter in starters] == [100] * 3
        assert sum(b"binary.txt" in starter.stderr.read() for starter in starters) == 1


def test_index_is_private_and_is_made_anew_if_damaged(shelf):
    shelf.put("a.txt", "gate")
    shelf.start()
    [index] = shelf.data_dir.glob("*/*.db")
    assert [folder.stat().st_mode & 0o777 for folder in index.parents[:2]] == [0o700, 0o700]
    index.write_text("rubbish" * 100)
    assert sources(shelf.start()("gate")) == ["a.txt"]


def test_index_is_not_kept_behind_a_link(shelf, tmp_path):
    shelf.put("a.txt", "gate")
    shelf.data_dir.mkdir()
    (shelf.data_dir / "documents").symlink_to(tmp_path)
    with pytest.raises(ConfigError, match="not a folder of your own"):
        shelf.start()


def test_missing_folder_is_reported(shelf, monkeypatch):
    monkeypatch.setattr(document_retrieval, "REFRESH_EVERY_SECONDS", 0)
    search = shelf.start()
    shutil.rmtree(shelf.folder)
    with pytest.raises(ToolError, match="cannot be searched"):
        search("gate")
    with pytest.raises(ConfigError, match=r"tools\.docs\.path .* Name the folder"):
        shelf.start()
