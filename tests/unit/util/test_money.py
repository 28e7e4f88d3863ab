from datetime import UTC, datetime

import pytest

from shiftboss.util.money import Cost, Period, dollars, to_micro, to_usd


@pytest.mark.parametrize(
    ("usd", "micro"),
    [(0, 0), (0.15, 150_000), (2.01, 2_010_000), (1e-6, 1), (1.9e-6, 1), (1e-7, 0), (1e7, 10**13)],
)
def test_cap_is_converted_exactly_and_never_rounded_up(usd, micro):
    assert to_micro(usd) == micro


def test_amount_survives_the_trip_through_dollars():
    amounts = [*range(0, 3_000_000, 997), 10**13 - 1]

    assert [to_micro(to_usd(micro)) for micro in amounts] == amounts


@pytest.mark.parametrize(
    ("usd", "text"),
    [(0, "$0.00"), (2, "$2.00"), (0.5, "$0.50"), (1e-6, "$0.000001"), (1200.125, "$1,200.125")],
)
def test_amount_is_written_with_cents_and_every_digit_that_counts(usd, text):
    assert dollars(usd) == text


@pytest.mark.parametrize(
    ("room", "fits"), [(Cost(5, 7), True), (Cost(4, 99), False), (Cost(99, 6), False)]
)
def test_cost_fits_only_if_it_fits_in_both_units(room, fits):
    assert Cost(5, 7).fits(room) is fits


def test_costs_add_and_subtract_unit_by_unit():
    assert Cost(5, 7) + Cost(1, 2) - Cost(10, 3) == Cost(-4, 6)


# Periods


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("period", "name", "start", "end"),
    [
        (Period.HOUR, "2026-03-29T01", "2026-03-29T01:00", "2026-03-29T02:00"),
        (Period.HOUR, "2026-12-31T23", "2026-12-31T23:00", "2027-01-01"),
        (Period.DAY, "2026-10-25", "2026-10-25", "2026-10-26"),
        (Period.DAY, "2028-02-28", "2028-02-28", "2028-02-29"),
        (Period.MONTH, "2026-01", "2026-01-01", "2026-02-01"),
        (Period.MONTH, "2026-02", "2026-02-01", "2026-03-01"),
        (Period.MONTH, "2028-02", "2028-02-01", "2028-03-01"),
        (Period.MONTH, "2026-12", "2026-12-01", "2027-01-01"),
    ],
)
def test_period_runs_by_the_utc_calendar_up_to_the_start_of_the_next(period, name, start, end):
    span = (name, at(start), at(end))

    assert period.around(at(start)) == period.around(at(end) - 0.001) == span
    following = period.around(at(end))
    assert following.start == at(end)
    assert following.name > name, "the ledger tells old accounts by their names"
