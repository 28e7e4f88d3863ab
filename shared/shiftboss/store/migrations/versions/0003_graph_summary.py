"""The size of a job's request, and sums over its graph, so that steps need read neither."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

# A job that has succeeded never runs again, so it needs neither.
FILL = """
UPDATE jobs SET
    request_bytes = length(CAST(request AS text)),
    graph_summary = (
        SELECT {array}(
            count(*),
            count(*) FILTER (WHERE subtasks.id != replace(subtasks.id, '/', '')),
            count(*) FILTER (WHERE NOT replaced),
            count(*) FILTER (WHERE NOT replaced AND subtasks.status = 'pending'),
            count(*) FILTER (
                WHERE NOT replaced AND subtasks.status NOT IN ('accepted', 'failed', 'skipped')
            ),
            coalesce(
                sum(output_bytes) FILTER (WHERE NOT replaced AND subtasks.status = 'accepted'), 0
            )
        )
        FROM subtasks WHERE job_id = jobs.id
    )
WHERE status != 'succeeded'
"""


def upgrade() -> None:
    op.add_column(
        "jobs", sa.Column("request_bytes", sa.Integer(), nullable=False, server_default="0")
    )
    op.add_column(
        "jobs", sa.Column("graph_summary", sa.JSON(), nullable=False, server_default="[]")
    )
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    op.execute(FILL.format(array="json_array" if is_sqlite else "json_build_array"))
