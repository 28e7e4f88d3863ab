"""TCP keep-alives. They stop a firewall from taking a quiet connection for a dead one, and they
find within 25 s a connection that was dropped without a word.
"""

import socket

IDLE_SECONDS, INTERVAL_SECONDS, PROBES = 10, 5, 3


def tcp_options() -> dict[int, int]:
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
    timings = [(socket.IPPROTO_TCP, *option) for option in tcp_options().items()]
    return [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1), *timings]
