"""Alerts on new subjects and on cycles, on the text of STAR's dialogs and DSTC2's calls.

python -m benchmarks.subjects DATA
"""

import random
from collections import defaultdict
from statistics import fmean, median

from benchmarks.drift import run_monitor
from benchmarks.summaries import Corpora, ScoredSummary

BASELINE_DIALOGS, CHANGED_DIALOGS = 2000, 1000
CYCLE_DAYS, HOURLY_DIALOGS = 15, 20


def group_by_task(dialogs: list[ScoredSummary]) -> dict[str, list[ScoredSummary]]:
    tasks = defaultdict(list)
    for dialog in dialogs:
        tasks[dialog.summary.labels.category or ""].append(dialog)
    return dict(sorted(tasks.items()))


def report_new_subjects(dialogs: list[ScoredSummary], tasks: list[str], share: float) -> None:
    """Each task in turn is withheld, and then takes `share` of the traffic. No dialog recurs."""
    delays, purities, early_count, by_task = [], [], 0, group_by_task(dialogs)
    for task in tasks:
        rng, new = random.Random(task), by_task[task]
        usual = [one for name, group in by_task.items() if name != task for one in group]
        count = min(CHANGED_DIALOGS, int(len(new) / share))
        usual = rng.sample(usual, BASELINE_DIALOGS + count - int(share * count))
        after = usual[BASELINE_DIALOGS:] + new[: int(share * count)]
        sink = run_monitor(usual[:BASELINE_DIALOGS] + rng.sample(after, count))
        early_count += sum(position <= BASELINE_DIALOGS for position in sink.fired)
        new_ids = {dialog.summary.status.dialog_id for dialog in new}
        for position, alert in zip(sink.fired, sink.alerts, strict=True):
            if alert.kind == "subject" and position > BASELINE_DIALOGS:
                delays.append(position - BASELINE_DIALOGS)
                purities.append(fmean(dialog_id in new_ids for dialog_id in alert.examples))
                break
    print(f"A new task at {share:.0%}: found for {len(delays)} of {len(tasks)} tasks", end="")
    if delays:
        print(
            f", after {median(delays):.0f} dialogs; {fmean(purities):.0%} of examples right", end=""
        )
    print(f"; {early_count} alerts before the change")


def report_cycle(
    name: str, usual: list[ScoredSummary], other: list[ScoredSummary], hourly_count: int
) -> None:
    """`other` is the traffic of evenings and weekends, and of the last weekday morning."""
    rng = random.Random(0)
    traffic = [
        rng.choice(other if hour % 24 >= 18 or hour // 24 % 7 >= 5 else usual)
        for hour in range(24 * CYCLE_DAYS)
        for _ in range(hourly_count)
    ]
    changed = traffic + rng.choices(other, k=18 * hourly_count)
    fired = run_monitor(changed, hourly_count).fired
    delays = [position - len(traffic) for position in fired if position > len(traffic)]
    without_times = run_monitor(traffic).fired
    print(
        f"{name}, {hourly_count} dialogs an hour: {len(fired) - len(delays)} alerts "
        f"({len(without_times)} if the times are ignored); the same traffic on a weekday morning "
        f"is {f'found after {delays[0]} dialogs' if delays else 'not found'}"
    )


def main() -> None:
    parser = Corpora.build_parser(__doc__)
    parser.add_argument("--tuning", action="store_true", help="the other half of the tasks")
    options = parser.parse_args()
    corpora = Corpora(options.data, options.cache, options.model)
    chats = corpora.read_splits("star", "train")
    by_task = group_by_task(chats)
    tasks = [task for task, dialogs in by_task.items() if task and len(dialogs) >= 50]
    print("model", corpora.scorer.version)
    for share in 0.2, 0.1, 0.05:
        report_new_subjects(chats, tasks[0 if options.tuning else 1 :: 2], share)
    if not options.tuning:
        evening = [dialog for task in tasks[: len(tasks) // 4] for dialog in by_task[task]]
        report_cycle("A quarter of STAR's tasks", chats, evening, HOURLY_DIALOGS)
        calls = [corpora.read_splits("dstc2", split) for split in ("train", "test")]
        report_cycle("DSTC2's second dialog manager", calls[0], calls[1], HOURLY_DIALOGS)


if __name__ == "__main__":
    main()
