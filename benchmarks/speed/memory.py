"""The embedded system's memory with many open dialogs."""

from collections.abc import Iterator
from itertools import chain, islice

import uvloop

from benchmarks.speed import systems
from benchmarks.speed.tables import print_table
from benchmarks.speed.traffic import Dialogs, assign_dialog_ids
from tests.support.server import Server

OPEN_DIALOGS, TURNS = 100_000, 10
# These repeat under new ids. Their texts nearly fill the scorer's cache, and are encoded once.
DISTINCT_DIALOGS = 5000


def run(dialogs: Dialogs, scale: float) -> None:
    usable = [turns[:TURNS] for turns in dialogs if len(turns) >= TURNS]
    distinct = usable[: int(DISTINCT_DIALOGS * scale)]
    with systems.start_embedded(f"max_open_dialogs = {OPEN_DIALOGS + 1}") as server:
        rows = measure_memory(server, distinct, int(OPEN_DIALOGS * scale))
        print_table(["open dialogs", "resident MB", "peak so far", "MB on disk"], rows)


def measure_memory(server: Server, dialogs: Dialogs, dialog_count: int) -> Iterator[list[str]]:
    async def open_dialogs(open_count: int) -> None:
        async with systems.open_session(server) as http:
            await systems.send_unthrottled(http, chain.from_iterable(islice(remaining, step)))
        await systems.wait_for_stored_turns(systems.open_database(server), open_count * TURNS)

    remaining, step = assign_dialog_ids(dialogs), dialog_count // 4
    with systems.PeakMemory() as peak:
        for open_count in range(0, dialog_count + 1, step):
            if open_count:
                uvloop.run(open_dialogs(open_count))
            spilled = sum(path.stat().st_size for path in server.directory.glob("*/idle-*"))
            sizes = systems.get_resident_megabytes()
            peak.megabytes = max(peak.megabytes, sum(sizes.values()))
            resident = systems.format_by_role(sizes)
            yield [f"{open_count:,}", resident, f"{peak.megabytes:,.0f}", f"{spilled / 1e6:,.0f}"]
