"""The `openai` client, held to one request a call. Slow to import, so import this module late."""

import sys
import threading
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

import httpx2

from shiftboss.llm.endpoint import Endpoint
from shiftboss.llm.wire import NoResponse, Wire


class _LateTypes(SourceFileLoader):
    """Runs the `__init__` of a package under `openai.types` only once a name is asked of it.

    They import about a thousand classes that we never use, which is most of `import openai`.
    """

    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if f"{name}.".startswith("openai.types.") else None
        if spec and spec.submodule_search_locations and type(spec.loader) is SourceFileLoader:
            spec.loader = cls(name, spec.loader.path)
            return spec
        return None

    def exec_module(self, module: ModuleType) -> None:
        names, run = vars(module), super().exec_module
        begun: set[int] = set()  # to run twice is harmless, while a lock could deadlock an import

        def missing(name: str) -> object:
            if threading.get_ident() not in begun:
                begun.add(threading.get_ident())
                run(module)
                names.pop("__getattr__", None)
            if name not in names:
                raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
            return names[name]

        names["__getattr__"] = missing


sys.meta_path.insert(0, _LateTypes)
try:
    import openai
    from openai._models import FinalRequestOptions
finally:
    sys.meta_path.remove(_LateTypes)


class Sdk(openai.OpenAI):
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._forms: dict[str, httpx2.Request] = {}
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
        if path not in self._forms:
            try:
                self._forms[path] = self._form(path)
            except Exception as error:
                raise NoResponse(str(error), sent=False, timed_out=False) from None
        form = self._forms[path]
        request = httpx2.Request(
            form.method,
            form.url,
            headers=form.headers,
            stream=httpx2.ByteStream(body),
            extensions={"timeout": {"read": seconds}},
        )
        request.headers["Content-Length"] = str(len(body))
        return self._send_request(request, stream=False)

    def _form(self, path: str) -> httpx2.Request:
        """Calls differ only in their bodies, so the package builds the rest just once."""
        headers = {"Authorization": self._endpoint.authorization or openai.Omit()}
        options = FinalRequestOptions.construct(
            method="post", url=self._endpoint.url(path), headers=headers, content=b""
        )
        return self._build_request(options)
