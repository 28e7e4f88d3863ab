"""Permits for calls to a model whose concurrency limit was learnt from its refusals."""

from collections.abc import Collection

from redis.commands.core import Script


class Permits:
    """A limit is forgotten ten minutes after the last refusal."""

    def __init__(self, script: Script, fleet_id: str) -> None:
        self._script, self._redis = script, script.registered_client
        self._key = f"permits:{fleet_id}:"

    def take(self, model: str, lease: str) -> int:
        """The calls in flight with this one, or 0 if it must wait, or -1 if there is no limit."""
        return self._run(model, "take", lease)

    def give_back(self, model: str, lease: str, *, proven: int) -> None:
        """`proven` is what `take` returned if the call was answered, and otherwise 0."""
        self._run(model, "give_back", lease, proven)

    def cut(self, model: str, to: int, *, confirmed: bool) -> bool:
        """False if it would set a first limit or a far lower one, and is not confirmed."""
        return bool(self._run(model, "cut", to, int(confirmed)))

    def holders(self, model: str) -> set[str] | None:
        """The leases that have a permit, or None if there is no limit."""
        fields = set(map(str, self._redis.hkeys(self._key + model)))
        return fields - {"limit", "last_cut"} if fields else None

    def forget(self, model: str) -> None:
        self._redis.delete(self._key + model)

    def revoke(self, model: str, leases: Collection[str]) -> None:
        if leases:
            self._redis.hdel(self._key + model, *leases)

    def _run(self, model: str, *arguments: str | int) -> int:
        return int(self._script([self._key + model], arguments))
