"""The command that a message gives for a missing extra."""

import shlex
import tomllib

import pytest
from packaging.requirements import Requirement

from shiftboss.errors import how_to_install
from tests.support.pages import ROOT

EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]


@pytest.mark.parametrize("extra", sorted(EXTRAS.keys() - {"all"}))
def test_command_names_the_extras_own_packages_so_it_needs_no_clone(extra):
    packages = shlex.split(how_to_install(extra).partition("pip install ")[2])

    assert set(map(Requirement, packages)) == set(map(Requirement, EXTRAS[extra]))
