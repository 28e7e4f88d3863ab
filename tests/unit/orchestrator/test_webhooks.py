"""Where a webhook may go. These are pure functions: nothing is resolved or dialled."""

import socket

import pytest

from shiftboss.errors import InvalidRequest
from shiftboss.settings.schema import Webhooks
from shiftboss_orchestrator.webhooks import check_url, may_dial

SIGNED = Webhooks(secret="whsec_c2VjcmV0")
NOT_PUBLIC = [
    *("0.0.0.0", "127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "100.64.0.1"),
    *("169.254.1.1", "192.0.0.100", "198.18.0.1", "224.0.0.1", "240.0.0.1", "255.255.255.255"),
    *("::", "::1", "fe80::1", "fec0::1", "fd00::1", "ff0e::1", "2001:db8::1", "2001::1"),
    *("::ffff:10.0.0.1", "::10.0.0.1", "64:ff9b::a00:1", "64:ff9b:1::1", "2002:a00:1::1"),
]
ODD = ["127.1", "2130706433", "0x7f000001", "0177.0.0.1", "127.0.0.1.", "0", "127\u30020.0.1"]


@pytest.fixture(autouse=True)
def no_resolver(monkeypatch):
    monkeypatch.delattr(socket, "getaddrinfo")


@pytest.mark.parametrize("address", NOT_PUBLIC)
def test_name_that_resolves_to_a_local_address_needs_to_be_allowed(address):
    assert not may_dial("hooks.test", address, SIGNED)
    assert may_dial("hooks.test", address, Webhooks(allow_hosts=("Hooks.Test.",)))
    assert not may_dial("sub.hooks.test", address, Webhooks(allow_hosts=("hooks.test",)))


@pytest.mark.parametrize("address", ["93.184.216.34", "2606:2800:220:1::1"])
def test_public_address_may_be_dialled(address):
    assert may_dial("hooks.test", address, SIGNED)


@pytest.mark.parametrize("host", [*NOT_PUBLIC, *ODD, "localhost", "LOCALHOST.", "a.localhost"])
def test_private_host_is_refused_at_submit_time(host):
    with pytest.raises(InvalidRequest, match=r"add this one to webhooks\.allow_hosts"):
        check_url(f"http://[{host}]/" if ":" in host else f"http://public.test@{host}/", SIGNED)


@pytest.mark.parametrize(
    "url",
    [
        *("hooks.test/a", "ftp://hooks.test", "file:///a", "http://", "http://[::1", "http://a..b"),
        *("http://a.test:0", "http://a.test:99999", "http://a.test/a b", "http://a.test/\r\nx: y"),
        *("http://a.test\\@b.test", "http://%31.test", f"http://{'a' * 64}.test"),
    ],
)
def test_malformed_url_is_refused(url):
    with pytest.raises(InvalidRequest, match=r"^webhook_url "):
        check_url(url, SIGNED)


@pytest.mark.parametrize("host", ["hooks.test", "bücher.test", "93.184.216.34", "[::1]:81"])
def test_public_or_allowed_host_is_accepted_once_there_is_a_secret(host):
    url = f"https://{host}/done?a=1"
    check_url(url, SIGNED.model_copy(update={"allow_hosts": ("::1",)}))
    with pytest.raises(InvalidRequest, match=r"Set webhooks\.secret"):
        check_url(url, Webhooks(allow_hosts=("::1",)))
