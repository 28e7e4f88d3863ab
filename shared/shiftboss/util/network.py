"""Which addresses no other machine can reach, and TCP keep-alives for quiet connections."""

import ipaddress
import socket
from urllib.parse import urlsplit

IDLE_SECONDS, INTERVAL_SECONDS, PROBES = 10, 5, 3


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def names_loopback(host_header: str) -> bool:
    """A web page's own name can be made to point at this machine, but its Host header tells."""
    try:
        return is_loopback(urlsplit(f"//{host_header}").hostname or "")
    except ValueError:
        return False


def keepalive_options() -> dict[int, int]:
    """Those that this system has."""
    wanted = {
        "TCP_KEEPIDLE": IDLE_SECONDS,
        "TCP_KEEPALIVE": IDLE_SECONDS,  # its name on macOS
        "TCP_KEEPINTVL": INTERVAL_SECONDS,
        "TCP_KEEPCNT": PROBES,
    }
    return {getattr(socket, name): value for name, value in wanted.items() if hasattr(socket, name)}


def socket_options() -> list[tuple[int, int, int]]:
    """As arguments of `setsockopt`."""
    timings = [(socket.IPPROTO_TCP, *option) for option in keepalive_options().items()]
    return [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1), *timings]
