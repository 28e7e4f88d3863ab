"""Prompts: Jinja templates that ship as package files, with a `system` and a `user` block."""

import json
from functools import cache, partial
from typing import Any, Protocol

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from shiftboss.llm.messages import Json

OMISSION = "\n[… {:,} characters left out to fit the model's context …]\n"


class Promptable(Protocol):
    def messages(self, longest_material: int | None = None) -> list[Json]: ...


class Prompt:
    """In a template, `quote` marks text as data, and `material` also lets it be shortened."""

    def __init__(self, package: str, name: str, /, **values: Any) -> None:
        self._template = _template(package, name)
        self._values = values

    def messages(self, longest_material: int | None = None) -> list[Json]:
        material = partial(_material, longest_material)
        helpers = {"as_text": as_text, "quote": quote, "material": material}
        context = self._template.new_context(self._values | helpers)
        return [
            {"role": role, "content": "".join(self._template.blocks[role](context)).strip()}
            for role in ("system", "user")
        ]


@cache
def _template(package: str, name: str) -> Template:
    environment = Environment(
        loader=PackageLoader(package, "prompts"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(f"{name}.jinja")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def quote(tag: str, value: Any, **attributes: str) -> str:
    """Put text between tags, unchanged. The tag is one that the text cannot close."""
    text, name, count = as_text(value), tag, 0
    while f"</{name}>" in text:
        count = 2 * count + len(text)
        name = f"{tag}-{count}"
    labels = "".join(f' {key}="{label}"' for key, label in attributes.items())
    return f"<{name}{labels}>\n{text}\n</{name}>"


def _material(longest: int | None, tag: str, value: Any, **attributes: str) -> str:
    return quote(tag, cut_to_fit(as_text(value), longest), **attributes)


def cut_to_fit(text: str, longest: int | None) -> str:
    if longest is not None and len(text) > longest + len(OMISSION):
        head, tail = text[: longest - longest // 4], text[len(text) - longest // 4 :]
        text = head + OMISSION.format(len(text) - longest) + tail
    return text
