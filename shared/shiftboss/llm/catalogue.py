"""The models that a process can call: each one's server, price and recent failures."""

from collections import Counter
from functools import cache, partial

from shiftboss.errors import ConfigError
from shiftboss.llm.prices import price_of
from shiftboss.llm.provider import ModelServer
from shiftboss.settings.schema import Settings


class Catalogue:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._servers = {name: ModelServer(name, each) for name, each in settings.providers.items()}
        self.price = cache(partial(price_of, settings))
        self.failures_in_a_row: Counter[str] = Counter()

    def server(self, model: str) -> ModelServer:
        """A running job may still name a model that has since left the settings."""
        try:
            return self._servers[self._settings.provider_name(model)]
        except KeyError:
            raise ConfigError(
                f"The settings name no provider for {model}. Resume the job to use today's team."
            ) from None

    def choices(self, model: str) -> list[str]:
        """The model, then those that stand in while it is down."""
        return [model, *self._settings.model(model).failover]
