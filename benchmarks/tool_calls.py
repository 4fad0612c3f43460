"""The figures of docs/tools.md: how well risk ranks the failed tasks of each LLM agent.

python -m benchmarks.tool_calls DIALOGS...

In DIALOGS, a bot turn's `activity` joins the names of its tools with `+`, and `status: error` says
that one of them failed. The failure is attributed to the last tool that is not `think`.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from turnwatch_core.dialogs import Dialog
from turnwatch_core.events import Turn
from turnwatch_core.files import read_dialogs
from turnwatch_core.tool_calls import ToolCall
from turnwatch_inference.engine.loading import load_scorer
from turnwatch_inference.evaluation.scored import score_all

BOOTSTRAP_COUNT = 1000


def remove_tools(turn: Turn) -> Turn:
    return replace(turn, activity=None, status=None)


def convert_tools(turn: Turn) -> Turn:
    names = turn.activity.split("+") if turn.activity else []
    failed = max((index for index, name in enumerate(names) if name != "think"), default=0)
    calls = (
        ToolCall(name, "error" if turn.status == "error" and index == failed else "ok")
        for index, name in enumerate(names)
    )
    return replace(remove_tools(turn), tool_calls=tuple(calls))


def map_turns(dialogs: list[Dialog], convert: Callable[[Turn], Turn]) -> list[Dialog]:
    return [replace(dialog, turns=list(map(convert, dialog.turns))) for dialog in dialogs]


def compute_auc(scores: np.ndarray, failed: np.ndarray, groups: list[np.ndarray]) -> float:
    """Over the pairs of a failed and a solved dialog that share a group."""
    signs = [
        np.sign(scores[group][failed[group], None] - scores[group][~failed[group]]).ravel()
        for group in groups
    ]
    return float(np.concatenate(signs).mean() + 1) / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", type=Path, nargs="+")
    dialogs = [dialog for path in parser.parse_args().paths for dialog in read_dialogs(path)]
    failed = np.array([bool(dialog.failed) for dialog in dialogs])
    indices_by_bot = defaultdict(list)
    for index, dialog in enumerate(dialogs):
        indices_by_bot[dialog.turns[0].bot_id].append(index)
    groups = [np.array(indices) for indices in indices_by_bot.values()]

    scorer = load_scorer(None)
    scores = {
        name: np.array([max(scored.risks) for scored in score_all(scorer, variant)])
        for name, variant in {
            "text only": map_turns(dialogs, remove_tools),
            "text, activity and status": dialogs,
            "text and tool_calls": map_turns(dialogs, convert_tools),
        }.items()
    }
    baselines = {
        "failed call count": [sum(t.status == "error" for t in d.turns) for d in dialogs],
        "turn count": [len(dialog.turns) for dialog in dialogs],
    }
    random = np.random.default_rng(0)
    samples = [[random.choice(g, len(g)) for g in groups] for _ in range(BOOTSTRAP_COUNT)]
    print(f"{len(dialogs)} dialogs, {failed.sum()} failed, {len(groups)} bots; AUC of peak risk")
    for name, values in (scores | {key: np.array(v) for key, v in baselines.items()}).items():
        aucs = [compute_auc(values, failed, sample) for sample in samples]
        low, high = np.quantile(aucs, [0.025, 0.975])
        line = f"{name}: within bot {compute_auc(values, failed, groups):.3f}"
        line += f" [{low:.3f}, {high:.3f}]"
        line += f", pooled {compute_auc(values, failed, [np.arange(len(dialogs))]):.3f}"
        if name in scores:
            flagged = values >= scorer.threshold
            line += f"; flags {flagged[failed].sum()} failed and {flagged[~failed].sum()} solved"
        print(line)
    for (bot_id, indices), group in zip(indices_by_bot.items(), groups, strict=True):
        if 0 < failed[group].sum() < len(group):
            aucs = [compute_auc(values, failed, [group]) for values in scores.values()]
            print(f"  {bot_id} ({len(indices)}):", *(f"{auc:.2f}" for auc in aucs))


if __name__ == "__main__":
    main()
