"""Talking to a fleet over HTTP. The logic is in `AsyncClient`; `Client` runs it without a loop."""

from shiftboss.client.asynchronous import AsyncClient
from shiftboss.client.blocking import Client

__all__ = ["AsyncClient", "Client"]
