"""Alembic's entry point. `store.schema.upgrade` hands it a connection that is in a transaction."""

from alembic import context

from shiftboss.store.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    version_table="shiftboss_version",
)
context.run_migrations()
