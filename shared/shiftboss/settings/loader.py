"""Finds the settings file, and takes it through each step from bytes to `Settings`."""

import os
from pathlib import Path
from typing import Any

from shiftboss.errors import ConfigError
from shiftboss.settings.addresses import settle_addresses
from shiftboss.settings.crosschecks import check_team, cross_check
from shiftboss.settings.document import read_document
from shiftboss.settings.faults import Faults
from shiftboss.settings.limits import validate
from shiftboss.settings.provider_checks import check_providers, with_environment
from shiftboss.settings.schema import Settings, TeamFile
from shiftboss.settings.shape import fit_file
from shiftboss.settings.starter import built_in_team
from shiftboss.settings.team import DEFAULT_TEAM
from shiftboss.settings.text import decode
from shiftboss.settings.tool_checks import check_tools
from shiftboss.settings.webhooks import check_webhooks


def load_settings(path: Path | None = None) -> Settings:
    """Raises one ConfigError that lists every fault, each on a line of its own."""
    file = find_settings_file(path)
    if file is None:
        return load_built_in()
    return _load(_read(file), file.parent.resolve(), Faults(str(file)))


def load_built_in() -> Settings:
    return _load(built_in_team(), Path.cwd(), Faults("the built-in team"))


def _load(text: str, folder: Path, faults: Faults) -> Settings:
    data = fit_file(read_document(text, faults), Settings, faults)
    check_providers(data.get("providers", {}), faults)
    check_tools(data.get("tools", {}), faults)
    check_team(data, data, faults)
    teams = {
        name: _read_team(name, path, folder, data, faults)
        for name, path in data.get("teams", {}).items()
    }
    data["teams"] = {name: team for name, team in teams.items() if team}
    settle_addresses(data, folder, faults)
    settings = validate(data, Settings, faults)
    cross_check(data, {name for name, team in teams.items() if not team}, faults)
    check_webhooks(data.get("webhooks", {}), faults)
    if settings is not None and not faults:  # teams that nest wrongly cannot be built
        settings = with_environment(settings, faults)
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


def _read_team(
    name: str, path: str, folder: Path, main: dict[str, Any], faults: Faults
) -> dict[str, Any] | None:
    """What the team's file holds, or None once `faults` says why it cannot be used."""
    key = ("teams", name)
    if name == DEFAULT_TEAM:
        faults.add(key, "is the name of this file's own team. Choose another name.")
        return None
    try:
        file = folder / Path(path).expanduser()
        text = _read(file)
    except (RuntimeError, ValueError):
        faults.add(key, "is not a path that can be followed. Write the file's full path.")
        return None
    except ConfigError as error:
        faults.add(key, str(error))
        return None
    own = Faults(str(file))
    try:
        data = fit_file(read_document(text, own), TeamFile, own)
        validate(data, TeamFile, own)
        check_team(data, main, own)
        if own:
            raise own.error()
    except ConfigError as error:
        faults.include(error)
        return None
    return data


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
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        cause = "is not a file. Check the path, which starts at the settings file's folder."
    except OSError as error:
        cause = f"cannot be read ({error.strerror}). Check its permissions."
    except UnicodeDecodeError:
        cause = "is not text in a known encoding. Save it as UTF-8."
    raise ConfigError(f"{file} {cause}")
