"""The wire formats. Each module spells a payload as a request's body, and reads the reply."""

from typing import Protocol

from shiftboss.llm.kinds import Kind, Profile
from shiftboss.llm.types import Json, Payload, Reply, Usage
from shiftboss.llm.wire import chat, messages, responses
from shiftboss.settings.providers import Api


class WireFormat(Protocol):
    PATH: str

    def headers(self, key: str) -> dict[str, str]: ...

    def write(self, payload: Payload, kind: Kind, profile: Profile) -> Json: ...

    def read(self, data: Json) -> Reply | None:
        """None if the body holds no reply. No field is taken on trust."""

    def usage(self, data: Json) -> Usage | None:
        """Of a reply or of an error."""


FORMATS: dict[Api, WireFormat] = {"chat": chat, "responses": responses, "messages": messages}
