"""The bias of each way of treating live handoffs, by simulating a policy on labelled corpora.

python -m benchmarks.censoring DATA
"""

import random
from statistics import fmean

import numpy as np

from benchmarks.summaries import Corpora, ScoredSummary
from turnwatch_core.dialogs import Dialog, Handling, TurnLabels
from turnwatch_core.events import Turn
from turnwatch_inference.censoring import extract_bot_parts


def simulate_policy(scored: ScoredSummary, threshold: float, *, is_held_out: bool) -> Dialog:
    """The dialog as an export would have it. Only the risks and the labels matter."""
    flagged = next((index for index, risk in enumerate(scored.risks) if risk >= threshold), None)
    risk = max(scored.risks) if flagged is None else scored.risks[flagged]
    handling = Handling("holdout" if is_held_out else "live", flagged_turn=flagged, model_risk=risk)
    return Dialog(
        "d", [Turn("d", "user")], [TurnLabels()], scored.summary.labels, handling=handling
    )


def estimate_failure_rate(scored: list[ScoredSummary], threshold: float, holdout: float) -> float:
    rng = random.Random(0)
    dialogs = [
        simulate_policy(one, threshold, is_held_out=rng.random() < holdout) for one in scored
    ]
    return fmean(bool(part.failed) for part in extract_bot_parts(dialogs)[0])


def main() -> None:
    options = Corpora.build_parser(__doc__).parse_args()
    corpora = Corpora(options.data, options.cache, options.model)
    print("model", corpora.scorer.version)
    for name in "dstc2", "star":
        dialogs = corpora.read_splits(name, "test")
        scored = [one for one in dialogs if one.summary.labels.failed is not None]
        failed = np.array([one.summary.labels.failed for one in scored])
        peaks = np.array([max(one.risks) for one in scored])
        for share in 0.1, 0.2:
            threshold = float(np.quantile(peaks, 1 - share))
            rates = {
                "true": failed.mean(),
                "dropped": failed[peaks < threshold].mean(),
                "as failures": (failed | (peaks >= threshold)).mean(),
                "imputed": estimate_failure_rate(scored, threshold, 0),
                "imputed, 10% holdout": estimate_failure_rate(scored, threshold, 0.1),
            }
            figures = ", ".join(f"{method} {rate:.1%}" for method, rate in rates.items())
            print(f"{name}, {len(scored):,} dialogs, {share:.0%} handed off: {figures}")


if __name__ == "__main__":
    main()
