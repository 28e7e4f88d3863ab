"""Options that several commands share."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from shiftboss.errors import InvalidRequest

if TYPE_CHECKING:
    from shiftboss.client import Client

Config = Annotated[
    Path | None,
    Option(
        help="The settings file. Else $SHIFTBOSS_CONFIG, ./shiftboss.yaml, the built-in team.",
        readable=False,
    ),
]
RemoteConfig = Annotated[
    Path | None,
    Option(
        "--config", help="A settings file to check. The fleet's own settings apply.", readable=False
    ),
]
Url = Annotated[
    str | None,
    Option(help="The fleet's address. Otherwise $SHIFTBOSS_URL or http://127.0.0.1:8470."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
JobId = Annotated[str, Argument(metavar="ID", help="A job's id.")]
Task = Annotated[str, Argument(help="What the team should do.")]
Team = Annotated[str | None, Option(help="The team that does the job.")]
MaxCost = Annotated[float | None, Option(help="The job's cap in dollars, instead of the file's.")]
NewCost = Annotated[float | None, Option(help="A new cap for the job, which counts what is spent.")]
NewTokens = Annotated[int | None, Option(help="The same, in tokens.")]
OnlyAgent = Annotated[
    str | None, Option("--agent", help="Skip the planner, and give the whole task to this agent.")
]
OutputSchema = Annotated[
    Path | None,
    Option(help="A JSON Schema file. The answer must fit it, and comes parsed.", readable=False),
]


def connect(url: str | None, config: Path | None) -> "Client":
    from shiftboss.client import Client

    if config:
        from shiftboss.settings.loader import load_settings

        load_settings(config)
    return Client(url)


def given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def request_fields(
    team: str | None, max_cost_usd: float | None, agent: str | None, schema: Path | None = None
) -> dict[str, Any]:
    from shiftboss_ops.batch_files.requests import single_agent_plan

    return given(
        team=team,
        budget=given(max_cost_usd=max_cost_usd) or None,
        plan=None if agent is None else single_agent_plan(agent),
        output_schema=schema and _read_schema(schema),
    )


def _read_schema(file: Path) -> Any:
    from pydantic import TypeAdapter, ValidationError

    from shiftboss import api_types
    from shiftboss.util.json_schema import schema_error
    from shiftboss.util.text import decode_text

    try:
        schema = json.loads(decode_text(file.read_bytes()))
        if not (problem := schema_error(schema)):
            TypeAdapter(api_types.OutputSchema).validate_python(schema)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].removeprefix("Value error, it ")
    except OSError as error:
        problem = f"cannot be read ({error.strerror}). Check the path"
    except (ValueError, RecursionError) as error:
        problem = f"is not JSON ({error}). Correct it"
    if problem:
        raise InvalidRequest(f"--output-schema: {file} {problem}.")
    return schema
