"""What a user's tool can learn about the call that it serves."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class ToolContext:
    """Give a tool a parameter of this type. The model does not see it.

    `key` stays the same when the call comes again after a crash or a retry, so it can serve as
    an idempotency key towards another service.
    """

    job_id: str
    tenant: str
    metadata: Mapping[str, Any]
    key: str
