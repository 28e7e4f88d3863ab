"""What a key may do, when a batch pauses itself, and each process's caps and prices."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("api_keys", sa.Column("approver", sa.Boolean(), nullable=True))
    op.add_column("api_keys", sa.Column("teams", sa.JSON(), nullable=True))
    op.add_column("batches", sa.Column("max_failure_rate", sa.Double(), nullable=True))
    op.add_column("batches", sa.Column("counted_from", sa.Double(), nullable=True))
    op.add_column("processes", sa.Column("terms", sa.JSON(), nullable=True))
    in_a_batch = sa.text("batch IS NOT NULL")
    op.create_index(
        "jobs_by_batch_and_finish",
        "jobs",
        ["batch", "tenant", "finished_at"],
        sqlite_where=in_a_batch,
        postgresql_where=in_a_batch,
    )
