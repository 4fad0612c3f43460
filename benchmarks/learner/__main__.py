"""Each bot's learner on six corpora: taught on their training splits, and judged on another.

python -m benchmarks.learner DATA [--split dev] [--plot curve.png] [--server]
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from benchmarks.learner import served, studies
from benchmarks.learner.corpora import NAMES, load_scored_dialogs
from benchmarks.summaries import Corpora

Results = dict[str, dict[str, dict[str, float]]]  # by condition, corpus and metric


def main() -> None:
    parser = Corpora.build_parser(__doc__)
    parser.set_defaults(seeds=3)
    parser.add_argument("--split", default="test")
    parser.add_argument("--corpora", nargs="+", default=NAMES)
    parser.add_argument("--studies", nargs="*", default=studies.STUDIES, choices=studies.STUDIES)
    parser.add_argument("--plot", type=Path, help="write the learning curve here")
    parser.add_argument("--server", action="store_true", help="repeat seed 0 on a running server")
    options = parser.parse_args()
    corpora = Corpora(options.data, options.cache, options.model)
    print("model", corpora.scorer.version, flush=True)
    results: Results = defaultdict(dict)
    for name in options.corpora:
        train, test = (load_scored_dialogs(corpora, name, one) for one in ("train", options.split))
        corpus = studies.Corpus(train, test, corpora.scorer.threshold)
        runs = defaultdict(list)
        for study in options.studies:
            for seed in range(options.seeds):
                for condition, values in studies.STUDIES[study](corpus, seed):
                    runs[condition].append(values)
        if options.server:
            for condition, values in served.measure_on_server(corpus, options.model):
                runs[condition].append(values)
        for condition, rows in runs.items():
            means = {metric: float(np.mean([row[metric] for row in rows])) for metric in rows[0]}
            results[condition][name] = means
            print(name, condition, {key: round(x, 3) for key, x in means.items()}, file=sys.stderr)
    print_tables(results, options.corpora)
    if options.plot:
        plot_curve(results, options.plot)


def print_tables(results: Results, names: list[str]) -> None:
    """Each corpus's AUC at the last turn, and then the means of all the metrics."""
    metric_names = list(next(iter(results.values()))[names[0]])
    print("|", " | ".join(["", *names, *metric_names, "early on dstc2"]), "|")
    for condition, by_corpus in results.items():
        aucs = [by_corpus[name]["AUC"] for name in names]
        means = [np.nanmean([by_corpus[name][one] for name in names]) for one in metric_names]
        early = by_corpus.get("dstc2", {}).get("early", np.nan)
        print("|", condition, "|", " | ".join(f"{x:.3f}" for x in (*aucs, *means, early)), "|")


def plot_curve(results: Results, path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes, counts = figure.subplots(), studies.CURVE_COUNTS
    names = list(results["0 labels"])
    curves = [[results[f"{count} labels"][name]["AUC"] for count in counts] for name in names]
    for name, curve in zip(names, curves, strict=True):
        axes.plot(counts, curve, marker=".", linewidth=1, label=name)
    axes.plot(counts, np.mean(curves, 0), color="black", linewidth=2.5, label="mean")
    axes.set(xlabel="labelled dialogs", ylabel="AUC at the last turn")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    figure.legend(frameon=False, loc="outside right center")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main()
