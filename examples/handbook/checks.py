"""A validator takes the output, and returns None to pass it or the feedback to send it back."""

import re
from pathlib import Path

DOCUMENTS = Path(__file__).with_name("documents")
NO_ANSWER = "The documents do not say."


def names_a_source(output: str) -> str | None:
    if output.strip() == NO_ANSWER:
        return None
    named = {name.strip() for name in re.findall(r"\[source: ([^\],]+)", output)}
    if not named:
        return "Name the file that each fact comes from, as in [source: prices.md]."
    known = {str(file.relative_to(DOCUMENTS)) for file in DOCUMENTS.rglob("*")}
    if unknown := sorted(named - known):
        return f"There is no document {unknown[0]}. Name a file that the search returned."
    return None
