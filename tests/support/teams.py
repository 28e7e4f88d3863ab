"""Further teams for a test's fleet, each in a file of its own."""

import json

from tests.support.fleet import merged, team_settings


def team_files(tmp_path_factory, **teams):
    """The `teams` setting. Each team is the usual one, with its changes merged in."""
    folder, usual = tmp_path_factory.mktemp("teams"), team_settings("")
    base = {key: usual[key] for key in ("supervisor", "agents")}
    for name, changes in teams.items():
        (folder / f"{name}.yaml").write_text(json.dumps(merged(base, changes)))
    return {name: str(folder / f"{name}.yaml") for name in teams}
