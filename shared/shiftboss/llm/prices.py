"""What a call can cost at most, and what it did cost.

A price in dollars per million tokens is also micro-dollars per token, which is the unit here.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING

from shiftboss.errors import ConfigError
from shiftboss.llm.endpoint import Endpoint
from shiftboss.llm.messages import Usage
from shiftboss.settings.schema import Model, Settings

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

_LONGEST_CALL = timedelta(days=1)


@dataclass(frozen=True)
class Tier:
    """The rates for every token of a call whose prompt has at least `from_tokens`."""

    from_tokens: int
    input: Fraction
    cache_read: Fraction
    cache_write: Fraction
    output: Fraction
    per_call: Fraction = Fraction(0)

    def worst(self, input_tokens: int, output_tokens: int) -> int:
        *prompt, output, per_call, unit = self._whole
        return -(-(max(prompt) * input_tokens + output * output_tokens + per_call) // unit)

    def charge(self, usage: Usage) -> int:
        reads = min(usage.cached_tokens, usage.input_tokens)
        writes = min(usage.cache_write_tokens, usage.input_tokens - reads)
        plain, cache_read, cache_write, output, per_call, unit = self._whole
        prompt = plain * (usage.input_tokens - reads - writes)
        cache = cache_read * reads + cache_write * writes
        return -(-(prompt + cache + output * usage.output_tokens + per_call) // unit)

    @cached_property
    def _whole(self) -> tuple[int, ...]:
        """The rates over one denominator, which comes last. Fractions are slow to add."""
        rates = self.input, self.cache_read, self.cache_write, self.output, self.per_call
        unit = math.lcm(*(rate.denominator for rate in rates))
        return (*(int(rate * unit) for rate in rates), unit)


@dataclass(frozen=True)
class Tariff:
    """Tiers, smallest prompts first, and when they are in force."""

    tiers: tuple[Tier, ...]
    in_force: Callable[[datetime], bool] = lambda _: True
    daily: bool = False  # it comes and goes with the time of day

    def reached_by(self, input_tokens: int) -> list[Tier]:
        return [tier for tier in self.tiers if tier.from_tokens <= input_tokens]


@dataclass(frozen=True)
class Price:
    tariffs: tuple[Tariff, ...]  # the first one in force applies, and the last always is
    context_tokens: int | None
    clock: Callable[[], datetime] = lambda: datetime.now(UTC)

    def worst(self, input_tokens: int, output_tokens: int) -> int:
        """Micro-dollars that no call of up to this size, starting now, will exceed."""
        if len(self.tariffs) == 1 == len(tiers := self.tariffs[0].tiers):  # as most are
            return tiers[0].worst(input_tokens, output_tokens)
        return max(
            tier.worst(input_tokens, output_tokens)
            for tariff in self._possible_tariffs()
            for tier in tariff.reached_by(input_tokens)
        )

    def charge(self, usage: Usage) -> int:
        """Micro-dollars for a call that has just ended, rounded up."""
        now = self.clock()
        tariff = next(tariff for tariff in self.tariffs if tariff.in_force(now))
        return tariff.reached_by(usage.input_tokens)[-1].charge(usage)

    def _possible_tariffs(self) -> Iterator[Tariff]:
        now = self.clock()
        for tariff in self.tariffs:
            if tariff.daily or tariff.in_force(now + _LONGEST_CALL):
                yield tariff
            if not tariff.daily and tariff.in_force(now):
                return  # it has replaced the rest for good


def price_of(settings: Settings, model: str) -> Price:
    """The price in the settings, else the one that genai-prices lists. Never uses the network."""
    own = settings.model(model)
    rate_in, rate_out = _exact(own.input_usd_per_million), _exact(own.output_usd_per_million)
    if rate_in is not None and rate_out is not None:
        return Price((Tariff((Tier(0, rate_in, rate_in, rate_in, rate_out),)),), own.context_tokens)
    listed = _look_up(settings, model)
    tariffs = _tariffs(listed, own) if listed else ()
    if listed is None or not tariffs:
        raise ConfigError(
            f"The price of {model} at provider {settings.provider_name(model)} is not known, so "
            "its calls could not be held to a budget. Write both prices in the settings file, in "
            "dollars per million tokens, even if they are 0:\n"
            f'  models:\n    "{model}": {{input_usd_per_million: 0, output_usd_per_million: 0}}'
        )
    return Price(tariffs, own.context_tokens or listed.context_window)


def _look_up(settings: Settings, model: str) -> "ModelInfo | None":
    """One model name has different prices at different providers, so find the provider first."""
    from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

    snapshot, name = get_snapshot(), settings.provider_name(model)
    try:
        address = Endpoint(name, settings.providers[name]).address
        provider = snapshot.find_provider(None, None, address)
    except LookupError:
        if (named := find_provider_by_id(snapshot.providers, name)) is None:
            return None
        provider = named
    return provider.find_model(model, all_providers=snapshot.providers)


def _tariffs(listed: "ModelInfo", own: Model) -> tuple[Tariff, ...]:
    """Empty if the list lacks a price for input or for output."""
    from genai_prices.types import ConditionalPrice, TimeOfDateConstraint

    prices = listed.prices
    entries = prices if isinstance(prices, list) else [ConditionalPrice(prices=prices)]
    tariffs: list[Tariff] = []
    for entry in entries:
        tiers, when = _tiers(entry.prices, own), entry.constraint
        if not tiers:
            return ()
        if when is None or not tariffs:  # the first entry also serves when no other does
            tariffs.append(Tariff(tiers))
        else:
            tariffs.append(Tariff(tiers, when.active, isinstance(when, TimeOfDateConstraint)))
    return tuple(reversed(tariffs))


def _tiers(prices: "ModelPrice", own: Model) -> tuple[Tier, ...]:
    from genai_prices.types import TieredPrices

    listed = dict(vars(prices))
    if own.input_usd_per_million is not None:
        listed |= dict.fromkeys(("cache_read_mtok", "cache_write_mtok"))
        listed["input_mtok"] = own.input_usd_per_million
    if own.output_usd_per_million is not None:
        listed |= {"output_mtok": own.output_usd_per_million, "output_reasoning_mtok": None}
    if listed.get("input_mtok") is None or listed.get("output_mtok") is None:
        return ()

    def rate(key: str, tokens: int, otherwise: Fraction = Fraction(0)) -> Fraction:
        price = listed.get(key)
        if isinstance(price, TieredPrices):
            price = [price.base, *(tier.price for tier in price.tiers if tokens > tier.start)][-1]
        return otherwise if price is None else Fraction(str(price))

    def tier(tokens: int) -> Tier:
        plain = rate("input_mtok", tokens)
        return Tier(
            from_tokens=tokens,
            input=plain,
            cache_read=rate("cache_read_mtok", tokens, plain),
            cache_write=rate("cache_write_mtok", tokens, plain),
            output=max(rate("output_mtok", tokens), rate("output_reasoning_mtok", tokens)),
            per_call=rate("requests_kcount", tokens) * 1000,  # from dollars per thousand calls
        )

    tiered = (price for price in listed.values() if isinstance(price, TieredPrices))
    starts = {0, *(step.start + 1 for price in tiered for step in price.tiers)}
    return tuple(tier(tokens) for tokens in sorted(starts))


def _exact(usd: float | None) -> Fraction | None:
    return None if usd is None else Fraction(str(usd))
