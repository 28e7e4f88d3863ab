"""Settings that this version refuses by name. Delete a row when its feature is built."""

from shiftboss.settings.faults import Key

REFUSAL = "not supported in this version; remove it."

# Each key, with the value that asks for nothing. An empty value is always let through.
_KEYS: dict[Key, str | None] = {
    ("observability", "trace_backend"): None,
}


def is_unsupported_key(key: Key) -> bool:
    return key in _KEYS


def asks_for_nothing(key: Key, value: object) -> bool:
    word = str(value).lower()
    return not value or _KEYS[key] == ("false" if word in ("no", "off") else word)
