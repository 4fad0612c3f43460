"""How many open dialogs fit into the memory that this process may use."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_BASE_BYTES = 2**30  # the model, the libraries and the bounded queues
_DIALOG_BYTES = 64 * 2**10  # with its model state, and its share of the remembered closed ones
_MIN_DIALOGS = 1000


def compute_max_open_dialogs(root: Path = Path("/")) -> int:
    physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    memory_bytes = min([physical_bytes, *_read_cgroup_limits(root)])
    return max(_MIN_DIALOGS, (memory_bytes - _BASE_BYTES) // _DIALOG_BYTES)


def _read_cgroup_limits(root: Path) -> Iterator[int]:
    """Those of the process's cgroup and of its ancestors, in version 2 or 1."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        for directory in (Path(group.lstrip("/")), *Path(group.lstrip("/")).parents):
            with suppress(OSError, ValueError):  # no such controller, or "max"
                yield int((root / "sys/fs/cgroup" / controllers / directory / name).read_text())
