"""Which dialogs a person should label next, and what the labels so far show."""

import hashlib
from collections.abc import Sequence

from msgspec import Struct
from scipy.stats import binomtest

from turnwatch_core.events import Feedback, LabelSource, Outcome
from turnwatch_core.failure import is_censored
from turnwatch_core.records import DialogStatus
from turnwatch_storage import review
from turnwatch_storage.database import Database

_SAMPLE_INTERVAL = 4  # a quarter of the dialogs, and of the queue, is the random sample
_MAX_CANDIDATES = 2000


class SampleEstimate(Struct):
    labelled: int
    failed: int
    interval: tuple[float, float] | None  # of the failure rate, at 95%


class JudgeAgreement(Struct):
    compared: int
    agreed: int
    kappa: float | None  # Cohen's: 0 is chance, and 1 is full agreement


class ReviewQueue(Struct):
    dialogs: list[DialogStatus]
    sample: SampleEstimate
    judge: JudgeAgreement


def build_review_queue(database: Database, bot_id: str | None, limit: int) -> ReviewQueue:
    labelled, failed = review.count_sample_failures(database, bot_id)
    return ReviewQueue(
        order_for_review(review.list_unreviewed_dialogs(database, bot_id, _MAX_CANDIDATES), limit),
        SampleEstimate(labelled, failed, _compute_wilson_interval(failed, labelled)),
        compute_agreement(review.count_judge_agreement(database, bot_id)),
    )


def order_for_review(candidates: Sequence[DialogStatus], limit: int) -> list[DialogStatus]:
    """The most uncertain dialogs first, with every fourth from the random sample.

    A sampled dialog is never chosen for its risk, or the sample would lack such dialogs.
    """
    sampled = sorted(filter(is_sampled, candidates), key=_hash_episode)
    uncertain = sorted(
        (dialog for dialog in candidates if not is_sampled(dialog)),
        # The learner ignores the outcome of a censored dialog.
        key=lambda dialog: (is_censored(dialog), abs(dialog.risk - 0.5)),
    )
    ranked = [(index * (_SAMPLE_INTERVAL - 1), dialog) for index, dialog in enumerate(sampled)]
    ranked += enumerate(uncertain)
    return [dialog for _, dialog in sorted(ranked, key=lambda pair: pair[0])[:limit]]


def is_sampled(dialog: DialogStatus) -> bool:
    return _hash_episode(dialog) % _SAMPLE_INTERVAL == 0


def build_feedback(dialog: DialogStatus, outcome: Outcome, source: LabelSource) -> Feedback:
    return Feedback(
        dialog_id=dialog.dialog_id, bot_id=dialog.bot_id, outcome=outcome, label_source=source
    )


def compute_agreement(counts: review.Agreement) -> JudgeAgreement:
    total, agreed, person_failed, judge_failed = counts
    chance = person_failed * judge_failed + (total - person_failed) * (total - judge_failed)
    kappa = (agreed * total - chance) / (total**2 - chance) if chance < total**2 else None
    return JudgeAgreement(total, agreed, kappa)


def _hash_episode(dialog: DialogStatus) -> int:
    digest = hashlib.blake2b(f"review {dialog.episode} {dialog.dialog_id}".encode(), digest_size=8)
    return int.from_bytes(digest.digest())


def _compute_wilson_interval(count: int, total: int) -> tuple[float, float] | None:
    if not total:
        return None
    low, high = binomtest(count, total).proportion_ci(0.95, "wilson")
    return float(low), float(high)
