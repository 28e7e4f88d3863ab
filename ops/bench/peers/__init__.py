"""The standard job on the alternatives. This package runs in `.venv-peers`, without Shiftboss.

Each `on_*.py` has `start(model_url, database_url)`, which returns a function from task to answer.
"""
