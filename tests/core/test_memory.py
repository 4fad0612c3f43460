"""The default of `max_open_dialogs`, from cgroup files as Linux lays them out."""

import pytest

from turnwatch_core.memory import compute_max_open_dialogs

TWO_GIB = str(2 * 2**30)
LAYOUTS = {
    "container": ("0::/", {"memory.max": TWO_GIB}),
    "systemd slice": ("0::/a/b", {"a/memory.max": TWO_GIB, "a/b/memory.max": "max"}),
    "version 1": (
        "5:cpu,cpuacct:/docker/id\n4:memory:/docker/id",
        {"memory/memory.limit_in_bytes": TWO_GIB},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_cgroup_limit_lowers_the_default(tmp_path, layout):
    unlimited = compute_max_open_dialogs(tmp_path)
    membership, limits = LAYOUTS[layout]
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, content in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert compute_max_open_dialogs(tmp_path) == 16_384 < unlimited
