"""Drift alerts on public corpora: false alarms, delay and what is named, beside per-turn ADWIN.

python -m benchmarks.drift DATA
"""

import random
from collections import Counter
from collections.abc import Callable, Iterable
from statistics import median

from msgspec.structs import replace
from river.drift import ADWIN

from benchmarks.summaries import Corpora, ScoredSummary
from turnwatch_core.learning.examples import build_training_example
from turnwatch_core.records import Alert
from turnwatch_inference.drift import Monitor

Scenario = Callable[[random.Random], tuple[list[ScoredSummary], list[ScoredSummary]]]
START = 1_799_020_800  # a Monday, at midnight UTC
CONCURRENT_DIALOGS = 50  # for per-turn ADWIN, which sees the dialogs' turns interleaved


class RecordingAlertSink:
    def __init__(self) -> None:
        self.dialogs = 0
        self.fired: list[int] = []
        self.alerts: list[Alert] = []  # each as it was when it fired
        self.firing: dict[str, Alert] = {}

    def fire(self, subject: str, alert: Alert) -> None:
        if subject not in self.firing:
            self.fired.append(self.dialogs)
            self.alerts.append(alert)
        self.firing[subject] = alert

    def resolve(self, subject: str) -> None:
        self.firing.pop(subject, None)


def run_monitor(
    dialogs: Iterable[ScoredSummary], dialogs_per_hour: float = 100_000
) -> RecordingAlertSink:
    monitor, alarms = Monitor(accept_after_days=7), RecordingAlertSink()
    for alarms.dialogs, dialog in enumerate(dialogs, 1):
        now = START + alarms.dialogs / dialogs_per_hour * 3600
        status = replace(dialog.summary.status, occurred_at=now)
        monitor.observe_dialog(summary := replace(dialog.summary, status=status), now, alarms)
        if example := build_training_example(summary):
            monitor.observe_outcome(summary, example, now, alarms)
    return alarms


def run_per_turn_adwin(dialogs: list[ScoredSummary]) -> list[int]:
    """How many dialogs had begun at each alarm of a default ADWIN over every turn's risk."""
    detector, alarms, open_dialogs = ADWIN(), [], []
    for started_count, dialog in enumerate(dialogs, 1):
        open_dialogs.append(iter(dialog.risks))
        while len(open_dialogs) >= CONCURRENT_DIALOGS:
            risks = open_dialogs.pop(0)
            if (risk := next(risks, None)) is not None:
                open_dialogs.append(risks)
                detector.update(risk)
                if detector.drift_detected:
                    alarms.append(started_count)
    return alarms


def set_bot_version(dialog: ScoredSummary, version: str) -> ScoredSummary:
    status = replace(dialog.summary.status, bot_version=version)
    return replace(dialog, summary=replace(dialog.summary, status=status))


def sample_two_versions(
    rng: random.Random, major: list[ScoredSummary], minor: list[ScoredSummary], count: int
) -> list[ScoredSummary]:
    """Version v2 has a fifth of the traffic, which it draws from `minor`."""
    picks = (("v2", minor) if rng.random() < 0.2 else ("v1", major) for _ in range(count))
    return [set_bot_version(rng.choice(pool), version) for version, pool in picks]


def report_false_alarms(name: str, dialogs: list[ScoredSummary], size: int, seeds: int) -> None:
    alerts = alarms = 0
    for seed in range(seeds):
        traffic = sample_two_versions(random.Random(seed), dialogs, dialogs, size)
        alerts += len(run_monitor(traffic).fired)
        alarms += len(run_per_turn_adwin(traffic))
    print(f"{name} unchanged, {seeds} x {size:,}: {alerts} alerts; per-turn ADWIN {alarms}")


def report_detection(name: str, scenario: Scenario, seeds: int) -> None:
    delays: dict[str, list[int]] = {"Turnwatch": [], "per-turn ADWIN": []}
    early, mentions = Counter[str](), Counter[str]()
    for seed in range(seeds):
        before, after = scenario(random.Random(seed))
        alarms = run_monitor(before + after)
        for method, positions in zip(
            delays, (alarms.fired, run_per_turn_adwin(before + after)), strict=True
        ):
            early[method] += sum(position <= len(before) for position in positions)
            delays[method] += [
                position - len(before) for position in positions if position > len(before)
            ][:1]
        for alert in alarms.firing.values():
            mentions[f"cure {alert.evidence.get('cure', alert.kind)}"] += 1
            for finding in alert.evidence["findings"]:
                where = f" in {finding['bot_version']}" if finding["bot_version"] else ""
                direction = "up" if finding["after"] > finding["before"] else "down"
                mentions[f"{finding['signal']} {direction}{where}"] += 1
    print(f"\n{name}")
    for method, positions in delays.items():
        delay = (
            f", after {median(positions):.0f} dialogs (at most {max(positions)})"
            if positions
            else ""
        )
        detections = f"found in {len(positions)} of {seeds}{delay}"
        print(f"  {method}: {detections}; {early[method]} alarms before it")
    print(
        "  named at the end:",
        ", ".join(f"{mention} ({count})" for mention, count in mentions.most_common()),
    )


def main() -> None:
    parser = Corpora.build_parser(__doc__)
    parser.add_argument("--long-seeds", type=int, default=10, help="runs of 100,000 dialogs")
    options = parser.parse_args()
    corpora, seeds = Corpora(options.data, options.cache, options.model), options.seeds
    train, test = corpora.read_splits("dstc2", "train"), corpora.read_splits("dstc2", "test")
    chats = corpora.read_splits("star", "dev", "test")
    print("model", corpora.scorer.version)

    def build_version_scenario(major: list[ScoredSummary], minor: list[ScoredSummary]) -> Scenario:
        return lambda rng: (
            sample_two_versions(rng, major, major, 3000),
            sample_two_versions(rng, major, minor, 1500),
        )

    report_detection(
        "dstc2 train, then test",
        lambda rng: (rng.sample(train, len(train)), rng.sample(test, len(test))),
        seeds,
    )
    report_detection("dstc2 train, then test, in the files' order", lambda _: (train, test), 1)
    report_detection(
        "v2 moves from dstc2 train to test", build_version_scenario(train, test), seeds
    )
    with_no_match = [dialog for dialog in train if dialog.summary.tallies.no_matches]
    report_detection(
        "v2 gets only dstc2 calls with a no-match",
        build_version_scenario(train, with_no_match),
        seeds,
    )
    tasks = sorted({dialog.summary.labels.category or "" for dialog in chats})
    task_subset = [
        dialog for dialog in chats if dialog.summary.labels.category in tasks[: len(tasks) // 4]
    ]
    report_detection(
        "v2 gets only a quarter of STAR's tasks", build_version_scenario(chats, task_subset), seeds
    )
    print()
    for size, runs in ((50, seeds), (5000, seeds), (100_000, options.long_seeds)):
        report_false_alarms("dstc2", train, size, runs)
        report_false_alarms("STAR", chats, size, runs)


if __name__ == "__main__":
    main()
