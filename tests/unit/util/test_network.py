import httpx2
import pytest

from shiftboss.client.connection import is_this_machine
from shiftboss.util.network import is_loopback, names_loopback


@pytest.mark.parametrize("header", ["localhost", "localhost:8470", "127.0.0.2:1", "[::1]:8470"])
def test_host_header_names_loopback(header):
    assert names_loopback(header)


@pytest.mark.parametrize("header", ["", "[::1", "0.0.0.0", "localhost.test", "127.0.0.1.test:80"])
def test_any_other_host_header_does_not(header):
    assert not names_loopback(header)


@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_every_address_at_once_is_local_to_a_client_but_open_for_a_server(host):
    assert is_this_machine(httpx2.URL(scheme="http", host=host))
    assert not is_loopback(host)
