"""Task completion (Schmitt et al. 2010, figures 3 and 4) on dstc2, betold and simulated calls."""

import re
from statistics import fmean
from typing import Any

import numpy as np
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedGroupKFold

from benchmarks.papers.exchanges import BASE, ENHANCED, Exchanges, Indices
from benchmarks.papers.output import markdown, panels
from benchmarks.papers.selection import evolve, gain_ratio
from benchmarks.papers.simulated import simulated_calls
from benchmarks.papers.study import Study, progress
from benchmarks.papers.svm import CrossValidation, Model
from turnwatch_core.dialogs import Dialog
from turnwatch_inference.engine.torch_states import create_torch_scorer
from turnwatch_inference.evaluation.plots import BLUE, GREEN, ORANGE
from turnwatch_inference.evaluation.scored import score_all
from turnwatch_inference.training.fitting import fit
from turnwatch_inference.training.options import Options

TURNS = {"dstc2": range(3, 11), "betold": range(3, 11), "simulated": range(9, 26, 4)}
SPLITS = {"dstc2": ("train", "dev", "test"), "betold": ("train", "test")}
MODELS = {
    "linear, base": Model(BASE, linear=True),
    "linear, enhanced": Model(ENHANCED, linear=True),
    "n-gram, base": Model(BASE),
    "n-gram, enhanced": Model(ENHANCED),
}
SELECTED = "n-gram, selected"
STRENGTHS = (0.003, 0.03, 0.3)
MISS_COSTS = (1, 2, 5, 10, 20)
GROUPS = {  # a parameter joins the first that matches
    "recognition": "asr|timeout",
    "utterance": "utterance|semantic|intent|user_words|grammar",
    "requests": "request",
    "barge-in": "barge",
    "duration": "duration|turn_number",
    "modality": "modality|speech|dtmf",
    "dialog manager": "",
}


def run(study: Study) -> str:
    results = {
        corpus: study.run(f"completion {corpus}", experiment, study, corpus) for corpus in TURNS
    }
    _plot_by_turn(study, results)
    _plot_gain(study, results)
    means: dict[str, dict[str, float]] = {}
    for corpus, result in results.items():
        for name, rows in result["by_turn"].items():
            for metric in ("AUC", "mean recall"):
                means.setdefault(name, {})[f"{corpus} {metric}"] = fmean(
                    row[metric] for row in rows
                )
    costs = {
        f"{corpus}, cost {k}": row
        for corpus in TURNS
        for k, row in results[corpus]["costs"].items()
    }
    return (
        markdown("Corpus", {corpus: result["sizes"] for corpus, result in results.items()})
        + markdown("Mean over turns", means)
        + markdown(
            "Corpus", {corpus: _ranking(result["gain"]) for corpus, result in results.items()}
        )
        + markdown("Cost of a miss", costs)
        + markdown("Three classes, simulated", study.run("completion served", served, study))
    )


def experiment(study: Study, corpus: str) -> dict[str, Any]:
    """As in the paper, a fifth of the calls make every choice, and the rest are cross-validated."""
    data, turns = Exchanges(_calls(study, corpus)), TURNS[corpus]
    fifths = StratifiedGroupKFold(5, shuffle=True, random_state=study.seed)
    rest, fifth = next(fifths.split(data.outcomes, data.outcomes, data.callers))
    choosing = [CrossValidation(data, fifth, turn, 3, study.seed) for turn in turns]
    testing = [CrossValidation(data, rest, turn, 10, study.seed) for turn in turns]

    models = {name: _tuned(model, choosing) for name, model in MODELS.items()}
    ngram = models["n-gram, enhanced"]
    varied = [name for name in ENHANCED if len({row[name] for row in data.rows}) > 1]
    selected = [_selected(ngram, varied, folds, study.seed) for folds in choosing]
    per_turn = {name: [model] * len(turns) for name, model in models.items()} | {SELECTED: selected}
    return {
        "sizes": {
            "Calls": len(data.outcomes),
            "Turns": f"{turns[0]} to {turns[-1]}",
            "Tested at the first": _size(testing[0]),
            "At the last": _size(testing[-1]),
            "Parameters that vary": len(varied),
            "Selected, mean": round(fmean(len(model.parameters) for model in selected)),
        },
        "by_turn": {
            name: [
                {"AUC": verdicts.auc, "mean recall": verdicts.mean_recall}
                for verdicts in map(CrossValidation.judge, testing, row)
            ]
            for name, row in per_turn.items()
        },
        "gain": {name: [_gain(data, name, turn, rest) for turn in turns] for name in varied},
        "costs": {cost: _binary(testing[2], ngram._replace(miss_cost=cost)) for cost in MISS_COSTS},
    }


def served(study: Study) -> dict[str, dict[str, float]]:
    """Mean recall of the `completion` head that `turnwatch train` gives, on fresh calls."""
    train, dev, test = (simulated_calls(n, study.seed + n) for n in (250, 50, 200))
    scorer = create_torch_scorer(fit(train, dev, None, Options(seed=study.seed), progress), "study")
    scored, data, recall = score_all(scorer, test), Exchanges(test), {}
    for turn in TURNS["simulated"]:
        calls = data.reaching(turn, np.arange(len(test)))
        chances = [scored[call].predictions[2 * turn - 1].completion for call in calls]
        said = [max(classes, key=classes.get) for classes in chances]
        recall[f"Turn {turn}"] = balanced_accuracy_score(data.outcomes[calls], said)
    return {"Turnwatch default, mean recall": recall}


def _calls(study: Study, corpus: str) -> list[Dialog]:
    if corpus == "simulated":
        return simulated_calls(700, study.seed)
    calls = (call for split in SPLITS[corpus] for call in study.dialogs(corpus, split))
    return [call for call in calls if call.labels.outcome]


def _tuned(model: Model, choosing: list[CrossValidation]) -> Model:
    candidates = [model._replace(strength=strength) for strength in STRENGTHS]
    return max(
        candidates, key=lambda candidate: fmean(folds.judge(candidate).auc for folds in choosing)
    )


def _selected(model: Model, names: list[str], folds: CrossValidation, seed: int) -> Model:
    best = evolve(names, lambda subset: folds.judge(model._replace(parameters=subset)).auc, seed)
    return model._replace(parameters=best)


def _size(folds: CrossValidation) -> str:
    return f"{len(folds.outcomes):,} ({(folds.outcomes == 'not_solved').sum()} not solved)"


def _gain(data: Exchanges, name: str, turn: int, calls: Indices) -> float:
    calls = data.reaching(turn, calls)
    return gain_ratio(data.values(name, turn, calls), data.outcomes[calls])


def _binary(folds: CrossValidation, model: Model) -> dict[str, float | None]:
    failed, margins = folds.judge(model)
    flagged, riskiest = margins[:, 1] > 0, margins[:, 0].argsort()[: len(failed) // 10]
    return {
        "Recall of not solved": flagged[failed].mean(),
        "Precision": failed[flagged].mean() if flagged.any() else None,
        "Others flagged": flagged[~failed].mean(),
        "Not solved, riskiest tenth": failed[riskiest].mean(),
        "Not solved, all": failed.mean(),
    }


def _ranking(gain: dict[str, list[float]]) -> dict[str, str]:
    best = sorted(gain, key=lambda name: -fmean(gain[name]))[:5]
    return {"Highest gain ratios": ", ".join(f"`{name}` {fmean(gain[name]):.3f}" for name in best)}


def _plot_by_turn(study: Study, results: dict[str, Any]) -> None:
    figure, row = panels(list(results), share_y=False)
    for axes, (corpus, result) in zip(row, results.items(), strict=True):
        for name, rows in result["by_turn"].items():
            color = GREEN if name == SELECTED else ORANGE if "linear" in name else BLUE
            line = "--" if "base" in name else "-"
            axes.plot(TURNS[corpus], [row["AUC"] for row in rows], line, color=color, label=name)
        axes.set(xlabel="exchange", xticks=TURNS[corpus])
    row[0].set_ylabel("AUC")
    figure.legend(handles=row[0].lines, loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(study.out / "papers-completion.png")


def _plot_gain(study: Study, results: dict[str, Any]) -> None:
    """Each group by its best parameter, so that a group gains nothing from being large."""
    figure, row = panels(list(results))
    for axes, (corpus, result) in zip(row, results.items(), strict=True):
        best = np.zeros((len(GROUPS), len(TURNS[corpus])))
        for name, gains in result["gain"].items():
            group = next(i for i, pattern in enumerate(GROUPS.values()) if re.search(pattern, name))
            best[group] = np.maximum(best[group], gains)
        layers = axes.stackplot(TURNS[corpus], best / best.sum(0), labels=GROUPS, alpha=0.85)
        axes.set(xlabel="exchange", xticks=TURNS[corpus], ylim=(0, 1))
        axes.margins(x=0)
    row[0].set_ylabel("share of the information gain ratio")
    figure.legend(handles=layers, loc="outside lower center", ncols=len(GROUPS), frameon=False)
    figure.savefig(study.out / "papers-gain-ratio.png")
