"""A provider's address and credentials, kept apart so that the address is safe to show."""

import re
from base64 import b64encode
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from shiftboss.settings.schema import DEFAULT_PROVIDER, Provider

_AZURE_HOSTS = (".azure.com", ".azure.us", ".azure.cn", ".azure-api.net")
_KEY_LIKE = r"\bsk-[\w*.-]{6,}"  # servers also echo a key with its middle masked
_LONG_SECRET = 8  # a shorter one is hidden only as a whole word, or it would riddle the text


class Endpoint:
    def __init__(self, name: str, settings: Provider) -> None:
        url = _split(settings.base_url)
        self.name = name
        self.host = url.hostname or ""
        self.address = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"
        self.is_openai = f".{self.host}".endswith(".api.openai.com")
        self.is_azure = self.host.endswith(_AZURE_HOSTS)
        self._query = f"?{url.query}" if url.query else ""
        self._key = settings.api_key.strip()

        password = url.password or ""
        login = f"{unquote(url.username or '')}:{unquote(password)}"
        basic = b64encode(login.encode(errors="replace")).decode() if login != ":" else ""
        bearer = f"Bearer {self._key}" if self._key else None
        self.authorization = f"Basic {basic}" if basic else bearer
        in_query = (value for _, value in parse_qsl(url.query))
        self._secrets = _pattern({self._key, password, unquote(password), basic, *in_query})

    def url(self, path: str) -> str:
        return f"{self.address}/{path}{self._query}"

    def scrub(self, text: str) -> str:
        return self._secrets.sub("[hidden]", text)

    def setting(self, field: str) -> str:
        return f"providers.{self.name}.{field}"

    @property
    def key_setting(self) -> str:
        in_file = self.setting("api_key")
        return f"OPENAI_API_KEY or {in_file}" if self.name == DEFAULT_PROVIDER else in_file

    @property
    def flaw(self) -> str | None:
        """Why no request could succeed, where the settings alone show it."""
        if not self.host:
            return f"its address is not an http(s) URL. Correct {self.setting('base_url')}."
        if not (self._key.isascii() and self._key.isprintable()):
            return f"its key holds characters that no key has. Correct {self.key_setting}."
        if self.is_openai and not self.authorization:
            return f"it needs a key, and none is set. Set {self.key_setting}."
        return None


def _split(base_url: str) -> SplitResult:
    """The parts of a URL that can be dialled. Any other has only empty parts."""
    try:
        url = urlsplit(base_url.strip())
        if url.scheme in ("http", "https") and url.port != 0:
            return url
    except ValueError:
        pass
    return urlsplit("")


def _pattern(secrets: set[str]) -> re.Pattern[str]:
    exact = (
        re.escape(secret) if len(secret) >= _LONG_SECRET else rf"(?<!\w){re.escape(secret)}(?!\w)"
        for secret in sorted(secrets - {""}, key=len, reverse=True)
    )
    return re.compile("|".join([*exact, _KEY_LIKE]))
