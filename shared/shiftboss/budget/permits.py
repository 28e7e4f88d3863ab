"""Permits for calls to a provider whose concurrency limit was learnt from its refusals."""

from collections.abc import Collection
from typing import Literal

from redis.commands.core import Script

Ending = Literal["answered", "refused", "unused"]


class Permits:
    """A limit is forgotten ten minutes after the last refusal."""

    def __init__(self, script: Script, fleet_id: str) -> None:
        self._script, self._redis = script, script.registered_client
        self._key = f"permits:{fleet_id}:"

    def set_limit(self, provider: str, limit: int) -> None:
        self._run(provider, "set_limit", limit)

    def estimate_limit(self, provider: str, in_flight: int) -> None:
        """As `set_limit`, but it is soon outgrown if it is too low."""
        self._run(provider, "estimate_limit", in_flight)

    def take(self, provider: str, lease: str) -> bool:
        return self._run(provider, "take", lease)

    def give_back(self, provider: str, lease: str, ending: Ending) -> bool:
        """After a refusal, returns whether the limit was cut."""
        return self._run(provider, ending, lease)

    def holders(self, provider: str) -> set[str] | None:
        """The leases that have a permit, or None if there is no limit."""
        fields = set(map(str, self._redis.hkeys(self._key + provider)))
        return fields - {"state"} if fields else None

    def revoke(self, provider: str, leases: Collection[str]) -> None:
        if leases:
            self._redis.hdel(self._key + provider, *leases)

    def _run(self, provider: str, operation: str, argument: str | int) -> bool:
        return bool(self._script([self._key + provider], [operation, argument]))
