"""Time a page of History, and the Insights report, against a plain scan of the same turns.

python -m benchmarks.history [--turns 10000000] [--days 90] [--runs 5]

The rows are generated inside ClickHouse: ten turns a dialog, each a line of the demo's dialogs
followed by three made-up words of Zipf-like frequency. One dialog in five is at risk, half of
the bot's turns name their step, and one in five has a tool call.
"""

import argparse
import json
import statistics
import tempfile
import time
from importlib.resources import files
from pathlib import Path

import psutil

from turnwatch.api.history import fetch_page
from turnwatch.services.insights import build_period, build_report
from turnwatch_storage.database import Database
from turnwatch_storage.schema import migrate
from turnwatch_storage.search import DialogFilter
from turnwatch_storage.server import LocalServer

PAGE_SIZE = 50
REPORT_DAYS = (1, 7, 30)
TURNS_PER_DIALOG = 10
DIALOGS_PER_INSERT = 100_000
SUBJECT_COUNT, SUBJECT_WIDTH = 12, 384
DIALOG_COLUMNS = """
    concat('dialog-', hex(cityHash64(number))) AS dialog_id,
    toUInt32(%(start)s + number * %(interval)s) AS episode,
    concat('bot-', toString(number %% 20)) AS bot_id
"""
PEAK_RISK = "if(cityHash64(number, 1) %% 5 = 0, 0.9, 0.2)"
DIALOG_NUMBERS = "numbers(%(first)s, %(count)s)"
INSERTS = [
    f"""
    INSERT INTO dialogs (dialog_id, episode, bot_id, started_at, updated_at, occurred_at, state,
        channel, bot_version, turn_count, trend, last_message, handoffs, threshold, peak_risk)
    SELECT {DIALOG_COLUMNS}, episode, episode + 60, episode, 'closed', 'chat',
        toString(intDiv(number, 100000)), {TURNS_PER_DIALOG}, arrayMap(i -> i / 10, range(10)),
        %(lines)s[1 + number %% %(line_count)s], number %% 7 = 0, 0.7, {PEAK_RISK}
    FROM {DIALOG_NUMBERS}
    """,
    f"""
    INSERT INTO turns (dialog_id, episode, bot_id, turn_id, turn, arrival, role, text, reasons,
        risk, activity, tool_calls)
    SELECT {DIALOG_COLUMNS}, toString(position), position, episode + position,
        if(position %% 2, 'bot', 'user'),
        concat(
            %(lines)s[1 + cityHash64(number, position) %% %(line_count)s], ' ',
            arrayStringConcat(arrayMap(
                i -> translate(toString(cityHash64(toUInt32(
                    pow(100000, cityHash64(number, position, i) %% 1000000 / 1e6)
                )) %% 10000000), '0123456789', 'aeiontsrlc'),
                [1, 2, 3]), ' '),
            if(number %% 100000 = 7 AND position = 3, ' Zanzibar', ''),
            if(number %% 2000 = 7 AND position = 3, ' ombudsman', '')
        ),
        if(number %% 50 = 0 AND position = 5, ['a loop'], []),
        if(position < 4, 0.1, {PEAK_RISK}),
        if(position %% 2 AND number %% 2, concat('step-', toString(number %% 11 + position)), NULL),
        if(position = 3, [(
            concat('tool-', toString(number %% 13)), if(number %% 17, 'ok', 'error'), 1, NULL, NULL
        )], [])
    FROM {DIALOG_NUMBERS} ARRAY JOIN range({TURNS_PER_DIALOG}) AS position
    """,
    f"""
    INSERT INTO labels (dialog_id, episode, bot_id, arrival, outcome)
    SELECT {DIALOG_COLUMNS}, episode + 60, if(number %% 9 = 0, 'not_solved', 'solved')
    FROM {DIALOG_NUMBERS} WHERE number %% 3 = 0
    """,
    f"""
    INSERT INTO handoffs (dialog_id, episode, bot_id, requested_at, status, picked_up_at)
    SELECT {DIALOG_COLUMNS}, episode + 30, if(number %% 91 = 0, 'abandoned', 'transferred'),
        if(number %% 91 = 0, NULL, episode + 30 + number %% 60)
    FROM {DIALOG_NUMBERS} WHERE number %% 7 = 0
    """,
    f"""
    INSERT INTO dialog_traces (dialog_id, episode, bot_id, encoder_id, subject)
    SELECT {DIALOG_COLUMNS}, 'generated', arrayMap(
        i -> (toInt8(intHash64(number %% {SUBJECT_COUNT} * 1000 + i)) + toInt8(rand(i))) / 2048,
        range({SUBJECT_WIDTH})
    )
    FROM {DIALOG_NUMBERS} SETTINGS max_block_size = 4096
    """,
]


def generate_rows(database, dialog_count, days):
    scripts = (files("turnwatch") / "demo" / "dialogs.jsonl").read_text().splitlines()
    lines = [
        turn["text"] for line in scripts for turn in json.loads(line)["turns"] if turn.get("text")
    ]
    parameters = {
        "lines": lines,
        "line_count": len(lines),
        "interval": days * 86_400 / dialog_count,
    }
    parameters["start"] = time.time() - days * 86_400
    for first in range(0, dialog_count, DIALOGS_PER_INSERT):
        batch = {"first": first, "count": min(DIALOGS_PER_INSERT, dialog_count - first)}
        for sql in INSERTS:
            database.execute(sql, parameters | batch)


def build_searches(days):
    long_ago = time.time() - days * 86_400 * 2 / 3
    return {
        "no filter": DialogFilter(),
        "a bot, long ago": DialogFilter(bot_id="bot-3", until=long_ago),
        "an outcome": DialogFilter(outcome="not_solved"),
        "a reason": DialogFilter(reason="a loop"),
        "abandoned handoffs": DialogFilter(handoff="abandoned"),
        "a common word": DialogFilter(text="refund"),
        "two common words": DialogFilter(text="refund parcel"),
        "a word of 1 dialog in 2,000": DialogFilter(text="ombudsman"),
        "a word of 1 dialog in 100,000": DialogFilter(text="zanzibar"),
        "an absent word": DialogFilter(text="quokka"),
        "an absent word of two letters": DialogFilter(text="qx"),
        "an absent Chinese word": DialogFilter(text="退税"),
        # The index's worst case: the made-up words consist of this word's letters.
        "an absent word of common pairs": DialogFilter(text="restraint"),
    }


def measure_milliseconds(server, run_count, function):
    """The medians of the wall time, and of the server's processor time."""
    process, samples = psutil.Process(server.process.pid), []
    for _ in range(run_count):
        started_at, used = time.perf_counter(), sum(process.cpu_times()[:2])
        function()
        samples.append((time.perf_counter() - started_at, sum(process.cpu_times()[:2]) - used))
    return [1000 * statistics.median(column) for column in zip(*samples, strict=True)]


def report_times(server, database, days, run_count):
    scan = "SELECT count() FROM turns WHERE text ILIKE '%quokka%'"
    functions = {"a plain scan of the text": lambda: database.execute(scan)}
    for name, search in build_searches(days).items():
        functions[name] = lambda search=search: fetch_page(database, search, PAGE_SIZE, None)
    for day_count in REPORT_DAYS:
        period = build_period(time.time() - day_count * 86_400, time.time())
        functions[f"Insights, {day_count} d"] = lambda period=period: build_report(database, period)
    print(f"{'':32}{'wall ms':>10}{'CPU ms':>10}{'scan / it':>10}")
    scan_ms = None
    for name, function in functions.items():
        wall_ms, cpu_ms = measure_milliseconds(server, run_count, function)
        scan_ms = scan_ms or cpu_ms
        print(f"{name:32}{wall_ms:10.0f}{cpu_ms:10.0f}{scan_ms / max(cpu_ms, 1):10.1f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=10_000_000)
    parser.add_argument("--days", type=int, default=90)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, LocalServer(Path(directory)) as server:
        database = Database(f"{server.url}?send_receive_timeout=600")
        migrate(database, retention_days=options.days + 1)
        generate_rows(database, options.turns // TURNS_PER_DIALOG, options.days)
        report_times(server, database, options.days, options.runs)


if __name__ == "__main__":
    main()
