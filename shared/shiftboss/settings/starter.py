"""The built-in team, which `shiftboss init` also writes out, for one kind of provider."""

import os
from importlib.resources import files
from typing import get_args

from shiftboss.errors import InvalidRequest
from shiftboss.settings.faults import one_of
from shiftboss.settings.providers import HOSTS, KindName

BY_KEY: tuple[KindName, ...] = ("openai", "anthropic", "google")  # the first that has one wins


def built_in_team() -> str:
    """On whichever provider the environment has a key for."""
    has_key = [kind for kind in BY_KEY if os.environ.get(HOSTS[kind].key_variable, "").strip()]
    kind = BY_KEY[0] if os.environ.get("OPENAI_BASE_URL", "").strip() else [*has_key, *BY_KEY][0]
    # With no kind named, OPENAI_BASE_URL may lead to a server that is only like OpenAI's.
    return starter_file(kind, names_kind=kind != "openai", day_cap=False)


def kind_named(name: str) -> KindName:
    kinds: tuple[KindName, ...] = get_args(KindName)
    if kind := next((each for each in kinds if each == name.strip().lower()), None):
        return kind
    raise InvalidRequest(f"--provider is not a kind of provider. {one_of(name, kinds)}")


def starter_file(kind: KindName, *, names_kind: bool = True, day_cap: bool = True) -> str:
    from jinja2 import StrictUndefined, Template

    source = (files(__package__) / "starter.yaml.jinja").read_text()
    template: Template = Template(
        source, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    host = HOSTS.get(kind)
    model = host.starter_model if host else "llama3.2"
    return template.render(
        kind=kind, host=host, model=model, names_kind=names_kind, day_cap=day_cap
    )
