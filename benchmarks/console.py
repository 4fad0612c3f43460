"""Time the console in Chromium, with few and with many open dialogs.

python -m benchmarks.console [--open 100 10000] [--turns-per-second 200] [--seconds 15]
"""

import argparse
import json
import random
import statistics
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from playwright.sync_api import expect

from tests.console.chromium import Console, chromium
from tests.support.server import Server

SCRIPTS = [
    json.loads(line)
    for line in (files("turnwatch") / "demo" / "dialogs.jsonl").read_text().splitlines()
]
BATCH_SECONDS = 0.1
# A storm's banner would move the list from under the pointer, and the probe out of sight.
CONFIG = "routing.storm_per_minute = 1_000_000"

# Resolves to the time of the first frame after the one that showed the text.
AWAIT_TEXT = """text => {
    window.shown = new Promise((resolve, reject) => {
        setTimeout(() => reject(new Error(`never shown: ${text}`)), 30_000);
        const list = document.getElementById("ranking");
        const observer = new MutationObserver(() => {
            if (!list.textContent.includes(text)) return;
            observer.disconnect();
            requestAnimationFrame(() => resolve(Date.now()));
        });
        observer.observe(list, {subtree: true, childList: true, characterData: true});
    });
}"""
SCROLL = """async seconds => {
    const list = document.getElementById("ranking"), frames = [];
    const range = list.scrollHeight - list.clientHeight, start = performance.now();
    for (let last = start; last - start < seconds * 1000; ) {
        const now = await new Promise(requestAnimationFrame);
        list.scrollTop = range - Math.abs(range - (now - start) % (2 * range));  // 1,000 px/s
        frames.push(now - last);
        last = now;
    }
    return frames.slice(1);
}"""


class Traffic:
    """The demo's dialogs, over and over."""

    def __init__(self, server):
        self.server = server
        self.turn_counts = []
        self.probe_dialog_id = None
        self.random = random.Random(0)

    def build_next_turn(self, number):
        script = SCRIPTS[number % len(SCRIPTS)]
        turn = script["turns"][self.turn_counts[number] % len(script["turns"])]
        self.turn_counts[number] += 1
        return turn | {"dialog_id": f"dialog-{number}", "channel": script["channel"]}

    def grow_to(self, dialogs):
        for start in range(len(self.turn_counts), dialogs, 500):
            numbers = range(start, min(start + 500, dialogs))
            self.turn_counts += [0] * len(numbers)
            self.server.send(
                *(self.build_next_turn(number) for number in numbers for _ in range(4))
            )
            self.server.wait_for_dialog(f"dialog-{numbers[-1]}", turns=4)

    @contextmanager
    def send_in_background(self, turns_per_second):
        stop = threading.Event()

        def send_batches():
            size, due = round(turns_per_second * BATCH_SECONDS), time.monotonic()
            while not stop.wait((due := due + BATCH_SECONDS) - time.monotonic()):
                numbers = self.random.choices(range(len(self.turn_counts)), k=size)
                turns = map(self.build_next_turn, numbers)
                self.server.send(
                    *(turn for turn in turns if turn["dialog_id"] != self.probe_dialog_id)
                )

        thread = threading.Thread(target=send_batches)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


def measure_push_milliseconds(traffic, console, seconds):
    """From sending a turn to its text on screen. The pointer keeps the probe's row in sight."""
    page = console.page
    page.locator("#ranking").hover(position={"x": 300, "y": 25})
    page.wait_for_timeout(500)
    traffic.probe_dialog_id = console.ranking()[0]  # or another turn might replace the text unseen
    probe = {"dialog_id": traffic.probe_dialog_id, "role": "user"}
    latencies, deadline = [], time.monotonic() + seconds
    while time.monotonic() < deadline:
        text = f"is anyone there, try {len(latencies)}."
        page.evaluate(AWAIT_TEXT, text)
        sent_at = time.time() * 1000
        traffic.server.send(probe | {"text": text})
        latencies.append(page.evaluate("window.shown") - sent_at)
        time.sleep(random.random() * BATCH_SECONDS)
    page.mouse.move(0, 0)
    return latencies


def measure_console(traffic, browser, dialogs, seconds):
    started_at = time.monotonic()
    console = Console(browser, traffic.server.url)
    page = console.page
    expect(page.locator("#list-note")).to_have_text(f"{dialogs:,} listed")
    figures = {"first list, ms": (time.monotonic() - started_at) * 1000}
    devtools = page.context.new_cdp_session(page)
    devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def read_metric(name):
        metrics = devtools.send("Performance.getMetrics")["metrics"]
        return next(entry["value"] for entry in metrics if entry["name"] == name)

    figures |= summarize_latencies(
        "turn to screen", measure_push_milliseconds(traffic, console, seconds)
    )
    busy = read_metric("TaskDuration")
    frames = page.evaluate(SCROLL, seconds)
    figures |= summarize_latencies("frame while scrolling", frames)
    figures["page's processor time while scrolling, %"] = (
        100 * (read_metric("TaskDuration") - busy) / seconds
    )
    devtools.send("HeapProfiler.collectGarbage")
    figures["page's heap, MB"] = read_metric("JSHeapUsedSize") / 1e6
    assert console.errors == []
    page.context.close()
    return figures


def summarize_latencies(name, milliseconds):
    p95 = statistics.quantiles(milliseconds, n=20, method="inclusive")[-1]
    return {
        f"{name}, median ms": statistics.median(milliseconds),
        f"{name}, 95th percentile ms": p95,
        f"{name}, worst ms": max(milliseconds),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--open", type=int, nargs="+", default=[100, 10_000])
    parser.add_argument("--turns-per-second", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=15)
    options = parser.parse_args()
    results = {}
    with (
        tempfile.TemporaryDirectory() as directory,
        Server(Path(directory), CONFIG) as server,
        chromium() as browser,
    ):
        traffic = Traffic(server)
        for dialogs in sorted(options.open):
            traffic.grow_to(dialogs)
            print(f"measuring with {dialogs:,} open", file=sys.stderr)
            with traffic.send_in_background(options.turns_per_second):
                results[dialogs] = measure_console(traffic, browser, dialogs, options.seconds)
    print(f"{'open dialogs':48}", *(f"{count:>8,}" for count in results), "   ratio")
    for name in results[dialogs]:
        values = [figures[name] for figures in results.values()]
        print(
            f"{name:48}", *(f"{value:8.1f}" for value in values), f"{values[-1] / values[0]:8.1f}"
        )


if __name__ == "__main__":
    main()
