"""The queries that spare a step the reading of its graph, against the graph itself."""

import random
from contextlib import closing

import pytest
from shiftboss.core.graph import Extent
from sqlalchemy import delete, update

from shiftboss.api_types import JobRequest, PlannedSubtask
from shiftboss.engine.graph import Level, next_moves
from shiftboss.states import SubtaskStatus
from shiftboss.store import schema, subtasks, tables
from shiftboss.store.backlog import add_jobs
from shiftboss.store.database import Database

IDS = ("t", "t1", "é 1.-", "t/t", "t/t1", "t1/t", "t1/t/t", "é 1.-/1")
LEVELS = [Level(None, parent=parent) for parent in (None, "t", "t1", "t1/t", "é 1.-")]


def planned(id, after=()):
    return PlannedSubtask(id=id, agent="writer", instruction="Write.", depends_on=after)


@pytest.fixture
def conn(database_url):
    with closing(Database(database_url)) as db:
        schema.prepare(db, create=True)
        with db.transaction() as conn:
            yield conn


@pytest.fixture
def job(conn):
    """Its neighbour has the same subtasks, all pending, and none of them may count."""
    job, neighbour = (each.id for each in add_jobs(conn, [JobRequest(task="Count.")] * 2))
    subtasks.add_revision(conn, neighbour, list(map(planned, IDS)))
    return job


def random_graphs(conn, job):
    chance, table = random.Random(1), tables.subtasks
    for _ in range(40):
        ids = chance.sample(IDS, chance.randint(1, len(IDS)))
        conn.execute(delete(table).where(table.c.job_id == job))
        subtasks.add_revision(conn, job, list(map(planned, ids)))
        for id in ids:
            values = {
                "status": chance.choice([*SubtaskStatus, *[SubtaskStatus.ACCEPTED] * 4]),
                "replaced": chance.random() < 0.25,
                "output_bytes": chance.randrange(2**31),
            }
            conn.execute(update(table).where(table.c.job_id == job, table.c.id == id), values)
        yield subtasks.read_graph(conn, job)


def test_graph_is_left_unread_only_while_its_level_has_no_move(conn, job):
    outcomes = set()
    for graph in random_graphs(conn, job):
        pending = any(node.status == SubtaskStatus.PENDING and not node.replaced for node in graph)
        for level in LEVELS:
            settled = next_moves(level.members(graph)).settled
            outcomes.add((pending, settled))
            expected = graph if pending or settled else None
            assert subtasks.graph_to_advance(conn, job, level) == expected, level.parent

    assert len(outcomes) == 4


def test_extent_is_the_sums_of_the_graph(conn, job):
    for graph in random_graphs(conn, job):
        kept = [node for node in graph if not node.replaced]
        size = sum(node.output_bytes for node in kept if node.status == SubtaskStatus.ACCEPTED)

        subtask, extent = subtasks.send_for(conn, job, graph[-1].id)()

        assert (subtask.id, extent) == (graph[-1].id, Extent(len(graph), len(kept), size))
        assert type(extent.accepted_bytes) is int


def test_inputs_are_a_subtasks_own_and_its_parents_in_the_order_of_the_graph(conn, job):
    subtasks.add_revision(conn, job, [*map(planned, "zyx"), planned("team", after=["y", "z"])])
    inner = [planned("team/a"), planned("team/b", after=["team/a"])]
    subtasks.add_revision(conn, job, inner, revision=2)
    [subtask] = subtasks.read_some(conn, job, ["team/b"])

    assert [each.id for each in subtasks.read_inputs(conn, job, subtask)] == ["z", "y", "team/a"]
