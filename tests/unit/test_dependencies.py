"""The source imports only packages that pyproject.toml declares, not ones that those bring in."""

import ast
import sys
import tomllib
from collections.abc import Iterator
from importlib.metadata import files
from pathlib import Path

from packaging.requirements import Requirement

from tests.support.pages import ROOT

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = [ROOT / p for p in PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]]


def declared_modules() -> set[str]:
    """Whole names, as several distributions may share a namespace such as `opentelemetry`."""
    project = PYPROJECT["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    names = {Requirement(each).name for group in groups for each in group} - {project["name"]}
    return {
        ".".join([*file.parent.parts, file.name.partition(".")[0]]).removesuffix(".__init__")
        for name in names
        for file in files(name) or ()
        if file.suffix in (".py", ".so")
    }


def third_party_imports(file: Path) -> Iterator[str]:
    """Those inside functions too. `from a import b` gives a.b, as b may be a module."""
    known = {*sys.stdlib_module_names, *(package.name for package in PACKAGES)}
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            names = (prefix + alias.name for alias in node.names)
            yield from (name for name in names if name.partition(".")[0] not in known)


def test_every_package_that_the_source_imports_is_declared() -> None:
    declared = declared_modules()
    imported = {
        name: str(file.relative_to(ROOT))
        for package in PACKAGES
        for file in package.rglob("*.py")
        for name in third_party_imports(file)
    }
    undeclared = {
        name: file
        for name, file in imported.items()
        if not declared & {name, name.rpartition(".")[0]}
    }
    assert "pydantic.BaseModel" in imported
    assert undeclared == {}
