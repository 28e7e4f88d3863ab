"""The `openai` client, held to one request a call. Slow to import, so import this module late."""

import httpx2
import openai

from shiftboss.llm.endpoint import Endpoint
from shiftboss.llm.wire import Wire


class Sdk(openai.OpenAI):
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        super().__init__(
            api_key="unused",  # `exchange` sets the header; this keeps OPENAI_API_KEY unread
            base_url=endpoint.address,
            max_retries=0,
            http_client=httpx2.Client(transport=Wire(endpoint.address), follow_redirects=False),
        )

    @property
    def default_headers(self) -> dict[str, str | openai.Omit]:
        """The package fills these from OPENAI_* variables, which are for OpenAI's eyes only."""
        if self._endpoint.is_openai:
            return super().default_headers
        kind = "application/json"
        return {"Accept": kind, "Content-Type": kind, "User-Agent": self.user_agent}

    def exchange(self, path: str, body: bytes, seconds: float) -> httpx2.Response:
        """The raw response, whatever its status. The typed methods cost far more CPU."""
        headers = {"Authorization": self._endpoint.authorization or openai.Omit()}
        try:
            return self.post(
                self._endpoint.url(path),
                cast_to=httpx2.Response,
                content=body,
                options={"timeout": seconds, "headers": headers},
            )
        except openai.APIStatusError as error:
            return error.response
