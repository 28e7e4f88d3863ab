from hypothesis import given, settings
from hypothesis import strategies as st

from shiftboss.budget.caps import UNLIMITED, SharedCap
from shiftboss.budget.earmarks import FIRST_JOBS, Earmarks, Prospect
from shiftboss.util.money import Cost, Period

NEW_JOB = Prospect(cap=2000, spent={})
USUAL = [{"fleet": 100, "agent:writer": 10}] * 50


def cap_of(limit, target="fleet"):
    return SharedCap(f"day:2030-01-01:{target}", Cost(limit, UNLIMITED), Period.DAY, target)


def earmarks(cap, spent=0, history=USUAL, running=()):
    return Earmarks(cap, spent, history, running)


def started(marks, job=NEW_JOB, line=100):
    for count in range(line):
        if not marks.fits(job):
            return count
        marks.add(job)
    return line


def test_jobs_start_while_their_usual_cost_fits_with_one_jobs_worth_to_spare():
    assert started(earmarks(cap_of(1000))) == 9


def test_what_is_spent_leaves_room_for_fewer_jobs():
    assert started(earmarks(cap_of(1000), spent=500)) == 4


def test_lone_job_may_take_the_last_of_the_cap():
    assert started(earmarks(cap_of(1000), spent=900)) == 1
    assert started(earmarks(cap_of(1000), spent=901)) == 0


def test_running_job_is_earmarked_only_what_it_has_yet_to_spend():
    half_done = [Prospect(2000, {"fleet": 50})] * 4

    assert started(earmarks(cap_of(1000), spent=200, running=half_done)) == 5


def test_running_job_that_cost_more_than_usual_frees_nothing_for_others():
    costly = [Prospect(2000, {"fleet": 500})]

    assert started(earmarks(cap_of(1000), spent=500, running=costly)) == 4


def test_job_is_expected_to_cost_no_more_than_its_own_cap():
    assert started(earmarks(cap_of(1000)), Prospect(50, {})) == 19


def test_few_jobs_start_until_one_has_shown_what_they_cost():
    assert started(earmarks(cap_of(1000), history=[])) == FIRST_JOBS


def test_few_jobs_start_under_an_agents_cap_with_no_history():
    assert started(earmarks(cap_of(1000, "agent:writer"), history=[])) == FIRST_JOBS


def test_each_finished_job_earns_trust_for_two_more():
    assert started(earmarks(cap_of(1500), history=USUAL[:2])) == FIRST_JOBS + 4


def test_cap_that_covers_every_jobs_own_cap_needs_no_history():
    assert started(earmarks(cap_of(1_000_000), history=[])) == 100


def test_nothing_starts_under_a_cap_that_is_used_up():
    assert started(earmarks(cap_of(1000), spent=1000, history=[])) == 0
    assert started(earmarks(cap_of(0))) == 0


def test_one_costly_job_in_the_history_does_not_hold_back_the_rest():
    assert started(earmarks(cap_of(1000), history=[*USUAL, {"fleet": 1900}])) == 9


def test_history_costlier_than_a_whole_period_does_not_stop_work_for_ever():
    assert started(earmarks(cap_of(60))) == 1


def test_an_agents_cap_counts_only_that_agents_part_and_a_tenants_cap_the_whole_job():
    assert started(earmarks(cap_of(50, "agent:writer"))) == 4
    assert started(earmarks(cap_of(1000, "tenant:acme"))) == 9


def test_used_up_cap_of_an_agent_that_jobs_do_not_use_holds_nothing_back():
    assert started(earmarks(cap_of(50, "agent:painter"), spent=50)) == 100


def test_job_that_only_waits_for_running_ones_is_not_out_of_reach():
    cap = cap_of(1000)
    crowded, drained = earmarks(cap, running=[NEW_JOB] * 9), earmarks(cap, spent=950)

    assert not (crowded.fits(NEW_JOB) or drained.fits(NEW_JOB))
    assert not crowded.out_of_reach(NEW_JOB)
    assert drained.out_of_reach(NEW_JOB)


@settings(derandomize=True, database=None, deadline=None)
@given(cost=st.integers(1, 500), limit=st.integers(500, 20_000), spent=st.integers(0, 25_000))
def test_jobs_that_start_can_all_finish_at_their_usual_cost(cost, limit, spent):
    count = started(earmarks(cap_of(limit), spent=spent, history=[{"fleet": cost}] * 50))

    could_finish = min(100, max(0, limit - spent) // cost)
    assert could_finish - 1 <= count <= could_finish


def test_a_full_history_is_trusted_for_any_number_of_jobs():
    assert started(earmarks(cap_of(60_000)), line=500) == 500
