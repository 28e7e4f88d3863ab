"""Metrics in dollars: all that `emit_cost_metrics: false` leaves out."""

from collections.abc import Iterator, Mapping

from prometheus_client.core import Metric

from shiftboss.core.caps import shared_caps
from shiftboss.core.money import to_usd
from shiftboss.core.periods import Period
from shiftboss.core.series import Series, Total
from shiftboss.core.targets import EVERYTHING, target
from shiftboss.settings.schema import Settings
from shiftboss.store.fleet import FleetState
from shiftboss_orchestrator.metrics.families import Labels, Values, counter, gauge, part_of
from shiftboss_orchestrator.metrics.models import callers

Account = tuple[Period, str]  # and its target


def of_spend(settings: Settings, totals: Mapping[Series, int]) -> Iterator[Metric]:
    """Only confirmed spend is a counter, since late usage lowers what is unconfirmed."""

    def usd(name: Total) -> Values:
        amounts = part_of(totals, name, callers(settings))
        return {labels: to_usd(amount) for labels, amount in amounts.items()}

    by = "agent", "model"
    yield counter("spend_usd", "The cost of the usage that was reported.", by, usd(Total.CONFIRMED))
    meaning = "Calls that reported no usage, charged at their holds."
    yield gauge("unconfirmed_usd", meaning, by, usd(Total.UNCONFIRMED))
    yield gauge("held_usd", "The holds of the calls in flight.", by, usd(Total.HELD))


def of_budgets(
    settings: Settings, state: FleetState, totals: Mapping[Series, int]
) -> Iterator[Metric]:
    """The whole fleet's accounts, and those of agents and tenants that have a cap."""
    caps = {
        (cap.period, cap.target): cap.limit.micro_usd
        for cap in shared_caps(
            settings.budget, state.controls, state.now, _may_be_capped(settings, state, totals)
        )
        if cap.period
    }
    accounts = {*caps, *((period, EVERYTHING) for period in Period)}

    def usd(name: Total) -> Values:
        start = {period: str(period.around(state.now).start) for period in Period}
        return {
            _labels((period, whom)): to_usd(totals.get((name, period, start[period], whom), 0))
            for period, whom in accounts
        }

    by = "period", "scope", "name"
    limits = {_labels(account): to_usd(limit) for account, limit in caps.items()}
    yield gauge("budget_cap_usd", "A shared cap.", by, limits)
    meaning = "Charged in the current period, confirmed or not."
    yield gauge("budget_spent_usd", meaning, by, usd(Total.PERIOD_SPENT))
    meaning = "Held by the current period's calls in flight."
    yield gauge("budget_held_usd", meaning, by, usd(Total.PERIOD_HELD))


def _may_be_capped(settings: Settings, state: FleetState, totals: Mapping[Series, int]) -> set[str]:
    """Those that a cap names, and those that have called: a cap on "*" names none."""
    written = [getattr(settings.budget, period) for period in Period]
    return {
        EVERYTHING,
        *(target(agent=name) for each in written for name in each.per_agent_usd),
        *(target(tenant=name) for each in written for name in each.per_tenant_usd if name != "*"),
        *(key.partition(":")[2] for key in state.controls.caps),
        *(series[-1] for series in totals if series[0] in (Total.PERIOD_SPENT, Total.PERIOD_HELD)),
    }


def _labels(account: Account) -> Labels:
    period, whom = account
    scope, _, name = whom.partition(":")
    return period, scope, name
