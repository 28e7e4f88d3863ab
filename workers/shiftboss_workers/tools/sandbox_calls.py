"""The system calls that sandboxed code may not make, as a seccomp program.

The code stays one process, so the limit on a process's memory is the limit for the whole run.
"""

import errno
import platform
import struct

PROCESSORS = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}  # as the kernel's audit.h names them
CLONE = (56, 220)  # each call has a number for each processor, in the order above
REFUSED = {
    # More processes, or a way into the one that bubblewrap keeps beside the code.
    "fork": (57, None),
    "vfork": (58, None),
    "ptrace": (101, 117),
    "process_vm_writev": (311, 271),
    # Memory that the limit would not count.
    "memfd_create": (319, 279),
    "shmget": (29, 194),
    "semget": (64, 190),
    "msgget": (68, 186),
    # Some kinds of socket, and the keyrings, know no namespaces.
    "socket": (41, 198),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    # Large parts of the kernel that a script has no use for.
    "unshare": (272, 97),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
    "syslog": (103, 116),
}
# Newer calls (io_uring, clone3 and so on) seem absent, and the C library falls back on older ones.
FIRST_NEW_CALL = 424
CLONE_THREAD = 0x10000

LOAD, IF_EQUAL, IF_AT_LEAST, IF_ANY_BIT, RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
NUMBER, PROCESSOR, FIRST_ARGUMENT = 0, 4, 16  # offsets in seccomp_data
ALLOW, REFUSE, ABSENT = 0x7FFF0000, 0x50000 | errno.EPERM, 0x50000 | errno.ENOSYS


def system_call_filter() -> bytes:
    column = list(PROCESSORS).index(platform.machine())
    steps = [
        _step(LOAD, PROCESSOR),
        _step(IF_EQUAL, PROCESSORS[platform.machine()], skip_if_so=1),
        _step(RETURN, ABSENT),
        _step(LOAD, NUMBER),
        _step(IF_AT_LEAST, FIRST_NEW_CALL, skip_if_not=1),
        _step(RETURN, ABSENT),
    ]
    for numbers in REFUSED.values():
        if (number := numbers[column]) is not None:
            steps += [_step(IF_EQUAL, number, skip_if_not=1), _step(RETURN, REFUSE)]
    steps += [
        _step(IF_EQUAL, CLONE[column], skip_if_not=3),
        _step(LOAD, FIRST_ARGUMENT),
        _step(IF_ANY_BIT, CLONE_THREAD, skip_if_so=1),
        _step(RETURN, REFUSE),
        _step(RETURN, ALLOW),
    ]
    return b"".join(steps)


def _step(operation: int, value: int, *, skip_if_so: int = 0, skip_if_not: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_so, skip_if_not, value)
