"""One provider's server: one request a call, within a deadline, and never an exception."""

import threading
import time
from typing import TYPE_CHECKING

import httpx2

from shiftboss.errors import ConfigError, Unavailable
from shiftboss.llm.dialect import Dialect
from shiftboss.llm.endpoint import Endpoint
from shiftboss.llm.messages import Failure, Fault, Reply, Request
from shiftboss.llm.replies import error_text, excerpt, failure, read_models, read_reply
from shiftboss.llm.wire import NoResponse, Wire
from shiftboss.quick_json import encode_for_others
from shiftboss.settings.schema import Provider

if TYPE_CHECKING:
    from shiftboss.llm.sdk import Sdk


class ModelServer:
    """Safe to share between threads, with a connection for each call in flight."""

    def __init__(self, name: str, settings: Provider) -> None:
        self.name = name
        self._settings = settings
        self._endpoint = Endpoint(name, settings)
        self._lock = threading.Lock()
        self._sdk: Sdk | None = None
        self._refused: dict[str, frozenset[str]] = {}  # by model

    def send(self, request: Request, *, seconds: float) -> Reply | Failure:
        """Send exactly one request. Whether to send another is for the caller and its ledger."""
        endpoint, model = self._endpoint, request.model
        deadline = time.monotonic() + seconds
        if endpoint.flaw:
            return failure(endpoint, model, Fault.LOCKED_OUT, endpoint.flaw)
        dialect = Dialect(
            responses_api=self._settings.api == "responses",
            hosted_by_openai=endpoint.is_openai or endpoint.is_azure,
            refused=self._refused.get(model, frozenset()),
        )
        may_have_left = False
        try:
            body = encode_for_others(dialect.body(request))
            sdk = self._client()
            seconds = max(0, min(deadline - time.monotonic(), self._settings.timeout_seconds))
            may_have_left = True
            return self._read(request, dialect, sdk.exchange(dialect.path, body, seconds))
        except NoResponse as error:
            problem = self._explain(error, seconds)
            return failure(endpoint, model, Fault.DOWN, problem, maybe_billed=error.sent)
        except Exception as error:
            fault = Fault.DOWN if may_have_left else Fault.BAD_REQUEST
            problem = self._explain(error, seconds)
            return failure(endpoint, model, fault, problem, maybe_billed=may_have_left)

    def check(self, seconds: float = 5) -> frozenset[str] | None:
        """Try the address and the key, at no cost. Returns the models, if the server lists them.

        Raises ConfigError if the key is missing or refused, Unavailable if nothing answers.
        """
        endpoint = self._endpoint
        if endpoint.flaw:
            raise ConfigError(f"Provider {self.name}: {endpoint.flaw}")
        headers = {"Authorization": endpoint.authorization} if endpoint.authorization else {}
        try:
            with httpx2.Client(transport=Wire(endpoint.address), timeout=seconds) as client:
                response = client.get(endpoint.url("models"), headers=headers)
        except Exception as error:
            raise Unavailable(f"Provider {self.name}: {self._explain(error, seconds)}") from None
        return read_models(endpoint, response.status_code, response.content)

    def close(self) -> None:
        """Close the connections, once no call is in flight."""
        with self._lock:
            if self._sdk is not None:
                self._sdk.close()
            self._sdk = None

    def _client(self) -> "Sdk":
        with self._lock:
            if self._sdk is None:
                from shiftboss.llm.sdk import Sdk

                self._sdk = Sdk(self._endpoint)
            return self._sdk

    def _read(
        self, request: Request, dialect: Dialect, response: httpx2.Response
    ) -> Reply | Failure:
        endpoint, model, body = self._endpoint, request.model, response.content
        status, headers = response.status_code, response.headers
        outcome = read_reply(endpoint, model, status, headers, body, now=time.time())
        if isinstance(outcome, Reply) or outcome.fault is not Fault.BAD_REQUEST:
            return outcome
        part = dialect.objection(request, error_text(body))
        if part is None or outcome.maybe_billed:
            return outcome
        with self._lock:
            self._refused[model] = self._refused.get(model, frozenset()) | {part}
        problem = f"the server does not take {part}. The next request will do without it."
        return failure(endpoint, model, Fault.BUSY, problem, retry_after=0)

    def _explain(self, error: Exception, seconds: float) -> str:
        endpoint = self._endpoint
        address, url = endpoint.address, endpoint.setting("base_url")
        if not isinstance(error, NoResponse):
            detail = excerpt(endpoint, f"{type(error).__name__}: {error}")
            return f"the request failed ({detail}). Check {url}, and any proxy or TLS settings."
        detail = excerpt(endpoint, str(error))
        if not error.sent:
            remedy = f"Start the server, or correct {url} or any proxy or TLS settings."
            return f"{address} can't be reached ({detail}). {remedy}"
        if error.timed_out:
            remedy = f"Check the server's load, and {endpoint.setting('timeout_seconds')}."
            return f"{address} gave no whole response in {round(seconds, 1):g} s. {remedy}"
        return f"{address} broke off ({detail}). If this lasts, check the server and the network."
