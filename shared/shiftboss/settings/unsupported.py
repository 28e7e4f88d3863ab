"""Settings that this version refuses by name. Delete a row when its feature is built."""

from fnmatch import fnmatchcase

from shiftboss.settings.faults import Key

REFUSAL = "not supported in this version; remove it."

# Each key, with the value that asks for nothing. An empty value is always let through.
_KEYS: dict[str, str | None] = {
    "tools.*.approval": "false",
    "supervisor.approve_plan": "false",
    "supervisor.max_replans": "0",
    "agents.*.team": None,
    "agents.*.approval": "false",
    "observability.trace_backend": None,
    "observability.emit_cost_metrics": "false",
    "observability.alert_on_escalation": "false",
}
_VALUES = (
    ("supervisor.mode", "stepwise"),
    ("supervisor.escalation.target", "human-in-loop"),
    ("supervisor.escalation.trigger.*", "low_confidence"),
)


def is_unsupported_key(key: Key) -> bool:
    return any(_matches(key, pattern) for pattern in _KEYS)


def is_unsupported_value(key: Key, value: str) -> bool:
    return any(value == refused and _matches(key, pattern) for pattern, refused in _VALUES)


def asks_for_nothing(key: Key, value: object) -> bool:
    word = str(value).lower()
    word = "false" if word in ("no", "off") else word
    return not value or any(word == idle and _matches(key, row) for row, idle in _KEYS.items())


def _matches(key: Key, pattern: str) -> bool:
    parts = pattern.split(".")
    return len(parts) == len(key) and all(map(fnmatchcase, map(str, key), parts))
