"""Time the API's queries and Grafana's panels as history grows.

python -m benchmarks.ranking [--turns 1000000 10000000] [--open 10000]
"""

import argparse
import statistics
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

from benchmarks.stored_history import TURNS_PER_DIALOG, add_history, add_open_dialogs
from tests.grafana.plugin import connect_as_reader, expand, extract_queries, get_default_range
from turnwatch_dashboards.grafana.documents import Documents
from turnwatch_storage.database import Database
from turnwatch_storage.queries import Queries
from turnwatch_storage.schema import migrate
from turnwatch_storage.server import LocalServer

_SECONDS_PER_READ = 1.0


def measure_reads(turns, open_dialogs):
    """Milliseconds by read, on a server of its own."""
    with tempfile.TemporaryDirectory() as directory, LocalServer(Path(directory)) as server:
        database = Database(server.url)
        migrate(database, retention_days=90)
        now = time.time()
        add_history(database, now, turns // TURNS_PER_DIALOG)
        add_open_dialogs(database, now, open_dialogs)
        # The API's window follows the clock: keep what it holds the same, however long that took.
        api = Queries(database, idle_seconds=900 + time.time() - now)
        top = api.list_open_dialogs(1)[0]
        reads = build_api_reads(api, top) | build_panel_reads(connect_as_reader(server), now, top)
        return {name: measure_median_milliseconds(read) for name, read in reads.items()}


def build_api_reads(api, top):
    return {
        "API: ranking, 50": partial(api.list_open_dialogs, 50),
        "API: ranking, all": partial(api.list_open_dialogs, 1_000_000),
        "API: dialog": partial(api.get_dialog, top.dialog_id),
        "API: transcript": partial(api.get_transcript, top.dialog_id, top.episode),
        "API: turn": partial(api.get_turn, top.dialog_id, "3"),
        "API: labels": partial(api.get_labels, top.dialog_id, top.episode),
        "API: latest handoffs": partial(api.list_handoffs, 50),
        "API: a dialog's handoffs": partial(api.list_handoffs, 50, top.dialog_id),
        "API: open handoffs": api.list_open_handoffs,
        "API: attention": api.list_attention,
    }


def build_panel_reads(client, now, top):
    return {
        f"{dashboard['title']}: {title}": partial(
            client.execute,
            expand(sql, *get_default_range(dashboard, now), bot="*", dialog=top.dialog_id),
        )
        for dashboard in Documents().build_dashboards()
        for title, sql in extract_queries(dashboard).items()
    }


def measure_median_milliseconds(read):
    times = []
    while len(times) < 3 or (len(times) < 21 and sum(times) < _SECONDS_PER_READ):
        start = time.perf_counter()
        read()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--open", type=int, default=10_000)
    arguments = parser.parse_args()
    table = defaultdict(list)
    for turns in arguments.turns:
        for name, milliseconds in measure_reads(turns, arguments.open).items():
            table[name].append(milliseconds)
    print(f"{'median ms':52}", *(f"{turns:>12,}" for turns in arguments.turns), "  ratio")
    for name, row in table.items():
        print(
            f"{name:52}",
            *(f"{milliseconds:12.1f}" for milliseconds in row),
            f"{row[-1] / row[0]:7.2f}",
        )


if __name__ == "__main__":
    main()
