"""Score a team against one agent on GSM8K and SQL-Eval, with the local model.

docs/evaluation.md says what the data folder must hold.
"""

import argparse
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

from shiftboss_ops.embedded.local_model import local_model

HERE = Path(__file__).parent
DATABASES = ("restaurants", "academic")
GSM8K_TASKS = slice(30, 60)  # the others are kept for tuning

Row = dict[str, Any]


def read_lines(file: Path) -> list[Row]:
    return [json.loads(line) for line in file.read_text().splitlines() if line.strip()]


def gsm8k_suite(data: Path) -> Iterator[Row]:
    for row in read_lines(data / "gsm8k" / "test-first-120.jsonl")[GSM8K_TASKS]:
        answer = float(row["answer"].rpartition("####")[2].replace(",", ""))
        yield {"task": row["question"], "agent": "solver", "answer": answer}


def sql_suite(data: Path) -> Iterator[Row]:
    """The first two questions of every five are kept for tuning."""
    for place, row in enumerate(read_lines(data / "sql" / "questions.jsonl")):
        if place % 5 >= 2:
            task, database = f"{row['question']} {row['instructions']}".strip(), row["database"]
            grading = {"match": "sql", "tool": database, "answer": row["accepted_results"]}
            yield {"task": task, "agent": database} | grading


def tables_of(file: Path) -> str:
    with closing(sqlite3.connect(file)) as db:
        names = db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        columns = "SELECT group_concat(name, ', ') FROM pragma_table_info(?)"
        return "\n".join(f"{name[0]}({db.execute(columns, name).fetchone()[0]})" for name in names)


def evaluate(name: str, data: Path, work: Path, url: str) -> int:
    variables = {"MODEL_URL": url}
    for database in DATABASES if name == "sql" else ():
        copy = shutil.copyfile(data / "sql" / f"{database}.sqlite", work / f"{database}.sqlite")
        variables[f"TABLES_OF_{database.upper()}"] = tables_of(copy)
    suite, settings = work / f"{name}.jsonl", shutil.copy(HERE / f"{name}.yaml", work)
    suite.write_text("".join(f"{json.dumps(row)}\n" for row in SUITES[name](data)))
    options = ["--config", settings, "--results", work / f"{name}-results.jsonl"]
    command = [sys.executable, "-m", "shiftboss_ops", "eval", suite, *options]
    return subprocess.run(command, env=os.environ | variables).returncode


SUITES = {"gsm8k": gsm8k_suite, "sql": sql_suite}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=SUITES)
    parser.add_argument("--work", type=Path, default=Path(".shiftboss/quality"))
    parser.add_argument("--model-url", help="A server of the model. Needed in order to resume.")
    options = parser.parse_args()
    names = [options.only] if options.only else list(SUITES)
    if missing := [name for name in names if not (options.data / name).is_dir()]:
        parser.error(f"{options.data} has no folder {missing[0]}. See docs/evaluation.md.")
    options.work.mkdir(parents=True, exist_ok=True)
    with nullcontext() if options.model_url else local_model() as model:
        url = model.url if model else options.model_url
        return max(evaluate(name, options.data, options.work, url) for name in names)


if __name__ == "__main__":
    sys.exit(main())
