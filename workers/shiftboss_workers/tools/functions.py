"""A user's typed function as a tool."""

import inspect
import json
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from inspect import Parameter
from types import SimpleNamespace
from typing import Annotated, Any, get_args, get_origin, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import SchemaError, to_json

from shiftboss.errors import ConfigError
from shiftboss.llm.types import Json
from shiftboss.tool_context import ToolContext
from shiftboss_workers.tools import user_code
from shiftboss_workers.tools.tool import Entry, Invocation, OutcomeUnknown, Result, Tool, ToolError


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
            typed = _TypedFunction(user_code.load(entry.settings.function or "", entry.folder))
        except ConfigError as error:
            raise ConfigError(f"tools.{entry.name}.function: {error}") from None
        return Tool(entry.name, typed.description, typed.parameters, typed.run)


class _TypedFunction:
    def __init__(self, function: Callable[..., Any]) -> None:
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
        try:
            self._converter = _converter([each for each in typed if each.name not in self._hidden])
            self.parameters = self._converter.json_schema(schema_generator=_WithoutTitles)
        except (PydanticUserError, SchemaError, TypeError) as error:
            cause = str(error).splitlines()[0].partition(". ")[0]
            raise ConfigError(
                f"{plain.__name__} has a parameter that a model cannot write as JSON ({cause}). "
                "Use plain types, dataclasses or pydantic models."
            ) from None

    def run(self, invocation: Invocation) -> Result:
        try:
            value = user_code.call(self._bound(invocation), seconds=invocation.seconds)
        except user_code.TimedOut:
            raise OutcomeUnknown(f"No result came within {invocation.seconds:g} s.") from None
        except ToolError:
            raise
        except BaseException as error:
            raise ToolError(user_code.describe(error)) from None
        return Result(_text(value))

    def _bound(self, invocation: Invocation) -> Callable[[], Any]:
        try:
            values = self._converter.validate_json(json.dumps(invocation.arguments))
        except ValidationError as error:
            flaws = (f"{'.'.join(map(str, flaw['loc']))}: {flaw['msg']}" for flaw in error.errors())
            raise ToolError(f"The arguments do not fit. {'; '.join(flaws)}") from None
        bound = self._signature.bind_partial()
        bound.arguments.update(values | dict.fromkeys(self._hidden, invocation.context))
        return partial(self._function, *bound.args, **bound.kwargs)


class _WithoutTitles(GenerateJsonSchema):
    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False  # a title repeats the name, and is paid for in every call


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


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    try:
        return to_json(value, fallback=str, inf_nan_mode="strings").decode()
    except ValueError:  # the call has had its effect, so it must not count as failed
        return json.dumps(repr(value))
