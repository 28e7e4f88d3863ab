"""What a user's function returns, as JSON.

numpy, pandas, polars and pyarrow print large values with most of the items left out. Their values
are known here by their public methods, so none of them has to be installed.
"""

from collections import UserString
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from contextlib import suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import lru_cache, partial
from numbers import Real
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_json, to_jsonable_python

from shiftboss.core.text import storable

MOST_CHARS = 1_000_000  # of one list, which may be endless; no `max_result_chars` is higher
DEEPEST = 64
_MISSING = ("NAType", "NaTType", "MaskedConstant")  # the types of pandas' and numpy's nulls


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else _json(_data(value, ()))


def _data(value: Any, within: tuple[int, ...]) -> Any:
    """Only what JSON has a place for. `within` has the ids of the values that hold this one."""
    if value is None or type(value) in (bool, int, float):
        return value
    if isinstance(value, str):
        return storable(str.__str__(value))  # an enum's own str() gives its name
    if id(value) in within:
        return "[… left out: it contains itself …]"
    if len(within) > DEEPEST:
        return "[… left out: it is nested too deeply …]"
    inner = partial(_data, within=(*within, id(value)))
    if _has(value, "__pydantic_serializer__"):
        with suppress(TypeError, ValueError):  # for a field that only we can convert
            value = to_jsonable_python(value, fallback=inner)
    match value := _unwrapped(value):
        case str() | UserString():
            return storable(str(value))
        case bytes() | bytearray():
            return _decoded(bytes(value))
        case Mapping():
            return _object([(inner(key), inner(each)) for key, each in value.items()])
        case _ if _is_list(value):
            return _list(map(inner, _items(value)))
    return to_jsonable_python(value, fallback=lambda other: storable(str(other)))


def _unwrapped(value: Any) -> Any:
    """What stands for a record, a table or a library's scalar among Python's own types."""
    if type(value).__name__ in _MISSING:
        return None
    if isinstance(value, Enum):
        return _unwrapped(value.value)
    if isinstance(value, BaseModel):
        return value.model_dump(by_alias=True)
    if isinstance(value, SimpleNamespace):
        return vars(value)
    if is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if _has(value, "reset_index", "to_frame") and _has_labels(value):  # a pandas series
        return _from_pandas(value.to_frame("value" if value.name is None else value.name))
    if _has(value, "reset_index", "itertuples"):
        return _from_pandas(value)
    if _has(value, "columns", "iter_rows"):  # polars
        return _table(value.columns, value.iter_rows())
    if _has(value, "columns", "column_names"):  # pyarrow
        return _table(value.column_names, zip(*value.columns, strict=True))
    if _has(value, "as_py"):
        return _unwrapped(value.as_py())
    if _has(value, "getA"):  # a numpy matrix, whose rows are matrices again
        return value.getA()
    if _has(value, "ndim", "dtype", "item") and value.ndim == 0:
        return _from_numpy(value)
    return value


def _from_numpy(scalar: Any) -> Any:
    if names := getattr(scalar.dtype, "names", None):
        return {name: scalar[name] for name in names}
    match getattr(scalar.dtype, "kind", None):
        case "M" | "m":  # item() would give a bare count of nanoseconds
            return None if scalar.item() is None else str(scalar)
        case "f" if isinstance(scalar, Real):  # item() would turn a float32's 0.1 into 0.100000001
            return float(str(scalar))
    return _unwrapped(scalar.item())


def _from_pandas(frame: Any) -> dict[str, Any]:
    frame = frame.reset_index(allow_duplicates=True) if _has_labels(frame) else frame
    return _table(frame.columns, frame.itertuples(index=False, name=None))


def _has_labels(frame: Any) -> bool:
    """Whether its index says more than that the rows are numbered from 0."""
    numbered = frame.reset_index(drop=True).index
    return list(frame.index.names) != [None] or not frame.index.equals(numbered)


def _table(columns: Iterable[Any], rows: Iterator[Any]) -> dict[str, Any]:
    return {"columns": list(columns), "rows": rows}


def _is_list(value: Any) -> bool:
    is_array = _has(value, "__array__", "__iter__")
    return is_array or isinstance(value, Sequence | Set | ValuesView | Iterator)


def _items(value: Any) -> Any:
    """An array of plain numbers converts them many times faster than we do, one by one."""
    is_row = _has(value, "ndim", "dtype", "tolist") and value.ndim == 1
    if is_row and str(value.dtype).startswith(("bool", "int", "uint", "float64")):
        return value[:MOST_CHARS].tolist()
    return value


def _list(items: Iterator[Any]) -> list[Any]:
    taken: list[Any] = []
    chars = 0
    for item in items:
        if chars > MOST_CHARS:
            return [*taken, f"[… the items after the first {len(taken):,} are left out …]"]
        taken.append(item)
        chars += len(_json(item)) + 1
    return taken


def _object(pairs: list[tuple[Any, Any]]) -> Any:
    """The pairs themselves if two keys, such as 1 and "1", would become one."""
    named = {key if isinstance(key, str) else _json(key): each for key, each in pairs}
    return named if len(named) == len(pairs) else pairs


def _decoded(content: bytes) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError:
        return repr(content)


def _has(value: Any, *attributes: str) -> bool:
    kind: type = type(value)
    return _type_has(kind, attributes)


@lru_cache(maxsize=1024)
def _type_has(kind: type, attributes: tuple[str, ...]) -> bool:
    return all(hasattr(kind, each) for each in attributes)


def _json(data: Any) -> str:
    return to_json(data, inf_nan_mode="strings").decode()
