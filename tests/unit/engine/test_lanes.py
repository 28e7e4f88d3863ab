from shiftboss.engine.lanes import Lane, Shares
from shiftboss.util.names import command, describe, parts, target


def lane(tenant, priority=1, batch=None):
    return Lane(tenant, priority, "default", batch)


def test_a_lane_survives_its_key_whatever_the_batch_is_called():
    for batch in None, "a/b", "2026: June":
        assert Lane.parse(lane("acme", batch=batch).key) == lane("acme", batch=batch)


def test_the_tenant_with_fewest_running_jobs_goes_first_even_against_high_priority():
    shares = Shares([lane("busy")], last_served={})
    assert shares.in_turn({lane("busy", 0): 1, lane("quiet", 2): 2})[0].tenant == "quiet"


def test_tenants_with_equal_shares_take_turns():
    shares = Shares([], last_served={"a": 2, "b": 1})
    order = shares.in_turn({lane("a"): 1, lane("b"): 2, lane("c"): 3})
    assert [each.tenant for each in order] == ["c", "b", "a"]


def test_within_a_tenant_priority_comes_first_and_then_batches_take_turns():
    big, single, urgent = lane("a", batch="big"), lane("a"), lane("a", 0)
    shares = Shares([big, urgent, urgent], last_served={})
    assert shares.in_turn({big: 1, single: 9, urgent: 10}) == [urgent, single, big]


def test_a_target_is_described_and_named_in_a_command_that_a_shell_can_run():
    own, other = (target(tenant=name, batch="May/June's") for name in ("default", "acme"))
    assert parts(other) == {"tenant": "acme", "batch": "May/June's"}
    assert (describe(own), describe(other)) == (
        "batch May/June's",
        "batch May/June's of tenant acme",
    )
    assert command("unpause", own) == """`shiftboss unpause --batch 'May/June'"'"'s'`"""
    assert command("unpause", target()) == "`shiftboss unpause`"
