"""Summaries of a job's long inputs, kept so that its later steps need not buy them again."""

from sqlalchemy import Connection, select

from shiftboss.store.database import upsert
from shiftboss.store.tables import summaries


def read(conn: Connection, job_id: str) -> dict[str, str]:
    found = select(summaries.c.key, summaries.c.text).where(summaries.c.job_id == job_id)
    return dict(conn.execute(found).all())


def add(conn: Connection, job_id: str, key: str, text: str) -> None:
    row = {"job_id": job_id, "key": key, "text": text}
    conn.execute(upsert(conn, summaries).on_conflict_do_nothing(), row)
