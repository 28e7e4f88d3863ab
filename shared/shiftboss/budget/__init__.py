"""The caps, and the ledger in Redis that enforces them before any money is spent."""
