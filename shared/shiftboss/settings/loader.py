"""Finds the settings file, and takes it through each step from bytes to `Settings`."""

import os
from pathlib import Path

from shiftboss.errors import ConfigError
from shiftboss.settings.addresses import settle_addresses
from shiftboss.settings.crosschecks import cross_check
from shiftboss.settings.document import read_document
from shiftboss.settings.faults import Faults
from shiftboss.settings.limits import validate
from shiftboss.settings.providers import with_default_provider
from shiftboss.settings.schema import Settings
from shiftboss.settings.shape import fit_settings
from shiftboss.settings.text import decode

BUILT_IN: Path = Path(__file__).with_name("starter.yaml")
STARTER: Path = BUILT_IN  # `shiftboss init` hands out the team that runs without a file


def load_settings(path: Path | None = None) -> Settings:
    """Raises one ConfigError that lists every fault, each on a line of its own."""
    file = find_settings_file(path) or BUILT_IN
    folder = Path.cwd() if file == BUILT_IN else file.parent.resolve()
    faults = Faults("the built-in team" if file == BUILT_IN else str(file))
    data = fit_settings(read_document(_read(file), faults), faults)
    settle_addresses(data, folder, faults)
    settings = validate(data, faults)
    cross_check(data, faults)
    if settings is not None:
        settings = with_default_provider(settings, faults)
    if settings is None or faults:
        raise faults.error()
    return settings


def find_settings_file(path: Path | None = None) -> Path | None:
    """The file to read, or None for the built-in team. A named file must be there."""
    if path is not None:
        return _existing(path, "Check the path")
    if named := os.environ.get("SHIFTBOSS_CONFIG"):
        return _existing(Path(named), "Correct or unset SHIFTBOSS_CONFIG")
    local = Path("shiftboss.yaml").absolute()
    return _existing(local, "Remove it") if os.path.lexists(local) else None


def _existing(path: Path, remedy: str) -> Path:
    try:
        path = path.expanduser().absolute()
        if path.exists() and not path.is_dir():
            return path
        cause = "is a folder, not a settings file" if path.is_dir() else "does not exist"
    except (OSError, RuntimeError):
        cause = "cannot be reached"
    raise ConfigError(f"{path} {cause}. {remedy}, or write a new file with `shiftboss init`.")


def _read(file: Path) -> str:
    try:
        return decode(file.read_bytes())
    except OSError as error:
        cause = f"cannot be read ({error.strerror}). Check its permissions."
    except UnicodeDecodeError:
        cause = "is not text in a known encoding. Save it as UTF-8."
    raise ConfigError(f"{file} {cause}")
