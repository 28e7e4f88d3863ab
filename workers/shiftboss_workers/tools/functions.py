"""A user's typed function as a tool."""

import inspect
import json
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from inspect import Parameter
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from shiftboss.core.schemas import Misfit, check_fit
from shiftboss.core.text import clip
from shiftboss.errors import ConfigError
from shiftboss.llm.types import Json
from shiftboss.tool_context import ToolContext
from shiftboss_workers.tools import user_code
from shiftboss_workers.tools.function_results import as_text
from shiftboss_workers.tools.overdue import Owner
from shiftboss_workers.tools.tool import (
    Entry,
    Invocation,
    OutcomeUnknown,
    Result,
    Tool,
    ToolError,
    parameters_fault,
)

_DATE = r"^\d{4}-"


class Function:
    def __init__(self, entry: Entry) -> None:
        self._entry = entry

    def tools(self) -> Sequence[Tool]:
        return [self._tool]

    def close(self) -> None:
        """It holds nothing open."""

    @cached_property
    def _tool(self) -> Tool:
        entry = self._entry
        try:
            function = user_code.load(entry.settings.function or "", entry.folder)
            typed = _TypedFunction(entry.name, function)
        except ConfigError as error:
            raise ConfigError(f"tools.{entry.name}.function: {error}") from None
        return Tool(entry.name, typed.description, typed.parameters, typed.run)


class _TypedFunction:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self._name = name
        plain = _plain(function)
        self.description = inspect.getdoc(function) or inspect.getdoc(plain) or ""
        if not self.description.strip():
            raise ConfigError(
                f"{plain.__name__} has no docstring. Write one: it tells the model what the "
                "tool is for."
            )
        self._function, self._signature = function, inspect.signature(function)
        typed = [_with_type(each, plain) for each in self._signature.parameters.values()]
        self._hidden = [each.name for each in typed if _is_context(each.annotation)]
        shown = [each for each in typed if each.name not in self._hidden]
        for each in shown:
            _check_json_form(each, plain)
        self._converter = _converter(shown)
        self.parameters = self._converter.json_schema(schema_generator=_Schemas)
        self._with_dates = self._converter.json_schema(schema_generator=_WithDatePatterns)

    def run(self, invocation: Invocation) -> Result:
        owner, seconds = Owner(self._name, invocation.context.tenant), invocation.seconds
        try:
            value = user_code.call(_call, self._bound(invocation), owner=owner, seconds=seconds)
        except user_code.TimedOut:
            raise OutcomeUnknown(f"No result came within {seconds:g} s.") from None
        except ToolError:
            raise
        except BaseException as error:
            raise ToolError(user_code.describe(error)) from None
        return Result(_text(value))

    def _bound(self, invocation: Invocation) -> Callable[[], Any]:
        try:
            check_fit(invocation.arguments, self._with_dates)
            values = self._converter.validate_json(json.dumps(invocation.arguments))
        except Misfit as misfit:
            raise ToolError(f"The arguments do not fit. {misfit}") from None
        except ValidationError as error:
            flaws = (f"{'.'.join(map(str, flaw['loc']))}: {flaw['msg']}" for flaw in error.errors())
            raise ToolError(f"The arguments do not fit. {'; '.join(flaws)}") from None
        bound = self._signature.bind_partial()
        bound.arguments.update(values | dict.fromkeys(self._hidden, invocation.context))
        return partial(self._function, *bound.args, **bound.kwargs)


def _call(function: Callable[[], Any]) -> Any:
    """The result is read on the function's own thread, as a SQLite cursor must be."""
    value = function()
    return value if inspect.isawaitable(value) else _text(value)


def _text(value: Any) -> str:
    try:
        return as_text(value)
    except Exception as error:
        cause = user_code.describe(error)
        raise ToolError(f"The tool ran, but reading its result raised {cause}") from None


class _Schemas(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # a title repeats the name, and is paid for in every call

    def default_schema(self, schema: Any) -> Json:
        described = super().default_schema(schema)
        try:
            json.dumps(described.get("default"), allow_nan=False)
        except ValueError:  # such as math.inf, which the function still gets
            del described["default"]
        return described

    def is_subclass_schema(self, schema: Any) -> Json:
        return self.handle_invalid_for_json_schema(schema, "a class")


class _WithDatePatterns(_Schemas):
    """Pydantic would read "20300131" as seconds since 1970. Models are shown only the format."""

    def date_schema(self, schema: Any) -> Json:
        return super().date_schema(schema) | {"pattern": _DATE}

    def datetime_schema(self, schema: Any) -> Json:
        return super().datetime_schema(schema) | {"pattern": _DATE}


def _plain(function: Callable[..., Any]) -> Any:
    """The function under its decorators."""
    plain = inspect.unwrap(function)
    if not (inspect.isfunction(plain) or inspect.ismethod(plain)):
        raise ConfigError("It is not a plain function. Name one that is written with def.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise ConfigError(f"{plain.__name__} yields its results. Make it return them.")
    return plain


def _with_type(parameter: Parameter, function: Any) -> Parameter:
    it = f"The parameter {parameter.name} of {function.__name__}"
    if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
        raise ConfigError(f"{it} takes any number of arguments. Name each, or take a list or dict.")
    if parameter.annotation is Parameter.empty:
        raise ConfigError(f"{it} has no type hint. Add one, as in `{parameter.name}: str`.")
    holder = SimpleNamespace(__annotations__={"hint": parameter.annotation})
    try:
        hint = get_type_hints(holder, function.__globals__, include_extras=True)["hint"]
    except Exception as error:
        raise ConfigError(
            f"{it} has a type hint that cannot be read ({user_code.describe(error)}). "
            "Import its type at the top of the module, outside `if TYPE_CHECKING`."
        ) from None
    return parameter.replace(annotation=hint, kind=Parameter.KEYWORD_ONLY)


def _check_json_form(parameter: Parameter, function: Any) -> None:
    it = f"The parameter {parameter.name} of {function.__name__}"
    try:
        converter = _converter([parameter])
        converter.rebuild()  # to learn which name is not defined
        schema = converter.json_schema(schema_generator=_Schemas)
    except Exception as error:  # a user's type may raise anything
        cause = clip(str(error).partition("\n\n")[0].partition(". ")[0], 200).rstrip(".")
        raise ConfigError(
            f"{it} has a type that a model cannot write as JSON ({cause}). "
            "Use plain types, dataclasses or pydantic models."
        ) from None
    if fault := parameters_fault(schema):
        raise ConfigError(f"{it} has a schema that {fault}.")


def _is_context(hint: Any) -> bool:
    hint = get_args(hint)[0] if get_origin(hint) is Annotated else hint
    return hint in (ToolContext, ToolContext | None)


def _converter(parameters: list[Parameter]) -> TypeAdapter[Json]:
    """Pydantic's view of a function with these parameters that only returns its arguments."""

    def arguments(**values: Any) -> Json:
        return values

    stand_in: Any = arguments
    stand_in.__signature__ = inspect.Signature(parameters)
    stand_in.__annotations__ = {each.name: each.annotation for each in parameters}
    return TypeAdapter(stand_in)
