"""Files that tools made. They are stored in the database, since processes share no disk."""

from sqlalchemy import Connection, select

from shiftboss.errors import NotFound
from shiftboss.store.database import upsert
from shiftboss.store.tables import artifacts


def add(conn: Connection, job_id: str, name: str, media_type: str, content: bytes) -> None:
    row = {"job_id": job_id, "name": name, "media_type": media_type, "content": content}
    conn.execute(upsert(conn, artifacts).on_conflict_do_nothing(), row)


def names(conn: Connection, job_id: str) -> list[str]:
    of_job = select(artifacts.c.name).where(artifacts.c.job_id == job_id)
    return list(conn.scalars(of_job.order_by(artifacts.c.name)))


def read(conn: Connection, job_id: str, name: str) -> tuple[str, bytes]:
    """Its media type and its content."""
    if name not in names(conn, job_id):
        raise NotFound(f"Job {job_id} has no file {name!r}. Its `artifacts` lists those it has.")
    found = select(artifacts.c.media_type, artifacts.c.content)
    row = conn.execute(found.where(artifacts.c.job_id == job_id, artifacts.c.name == name)).one()
    return row.media_type, row.content
