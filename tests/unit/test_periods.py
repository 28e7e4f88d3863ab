from datetime import UTC, datetime

import pytest

from shiftboss.util.money import Period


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
