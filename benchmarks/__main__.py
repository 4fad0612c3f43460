"""The speed and memory figures of docs/performance.md.

python -m benchmarks DATA [NAME...] [--scale FRACTION]

DATA is a dialog file, or a directory of corpora of which the English task dialogs are read.
With no NAME, all but `soak` and `gpu` run.
"""

import argparse
import os
import platform
import re
import time
from importlib import import_module
from pathlib import Path

from benchmarks.speed.traffic import load_dialogs

DEFAULT_NAMES = ("scorer", "interfaces", "latency", "throughput", "memory")
FIXED_SIZE_NAMES = ("scorer", "gpu")


def describe_hardware() -> str:
    info = Path("/proc/cpuinfo")
    model_name = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    processor = model_name[1] if model_name else platform.machine()
    return f"{os.cpu_count()} cores of {processor}, {memory:.0f} GiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", help=", ".join([*DEFAULT_NAMES, "soak", "gpu"]))
    parser.add_argument("--scale", type=float, default=1, help="a factor on sizes, for a trial run")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {*DEFAULT_NAMES, "soak", "gpu"}:
        parser.error(f"no such benchmark: {', '.join(unknown)}")
    if not (dialogs := load_dialogs(arguments.data)):
        parser.error(f"no dialogs in {arguments.data}")
    print(f"{describe_hardware()}, Python {platform.python_version()}")
    print(f"{len(dialogs):,} dialogs, {sum(map(len, dialogs)):,} turns")
    for name in arguments.names or DEFAULT_NAMES:
        print(f"\n{name} (load average {os.getloadavg()[0]:.1f})", flush=True)
        started = time.monotonic()
        options = {} if name in FIXED_SIZE_NAMES else {"scale": arguments.scale}
        import_module(f"benchmarks.speed.{name}").run(dialogs, **options)
        print(f"\ntook {time.monotonic() - started:.0f} s", flush=True)


if __name__ == "__main__":
    main()
