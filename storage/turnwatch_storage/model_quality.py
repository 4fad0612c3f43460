"""How each model version has done on the dialogs that it scored."""

from msgspec import Struct

from turnwatch_storage.database import Database
from turnwatch_storage.figures import Scope, build_facts_sql


class ModelQuality(Struct):
    version: str
    dialogs: int
    at_risk: int
    # Labelled dialogs in shadow mode or in the holdout. In live mode a handoff hides the outcome.
    failing: int
    caught: int
    good: int
    false_alarms: int
    auc: float | None  # of the peak risk; None without both failing and good dialogs
    right_calls: int  # supervisors' verdicts, in any mode
    verdicts: int


def list_model_quality(database: Database, since: float) -> list[ModelQuality]:
    """Over the ended dialogs that arrived after `since`, by the model of their last turn."""
    scope = Scope(
        "model_version IS NOT NULL",
        "episode >= toUInt32(%(since)s)",
        "toDateTime(toUInt32(%(since)s))",
    )
    sql = f"""
        SELECT version, count() AS dialogs, countIf(is_at_risk) AS at_risk,
            countIf(is_observed AND failed) AS failing,
            countIf(is_observed AND failed AND is_at_risk) AS caught,
            countIf(is_observed AND NOT failed) AS good,
            countIf(is_observed AND NOT failed AND is_at_risk) AS false_alarms,
            groupArrayIf((peak_risk, assumeNotNull(failed)), is_observed) AS pairs,
            countIf(verdict = 'right_call') AS right_calls, count(verdict) AS verdicts
        FROM (
            SELECT model_version AS version, at_risk AS is_at_risk, failed, peak_risk, verdict,
                labelled AND mode != 'live' AS is_observed
            FROM ({build_facts_sql(scope)})
        )
        GROUP BY version
    """
    with_auc = f"""
        SELECT * EXCEPT pairs, if(failing AND good, arrayAUC(pairs.1, pairs.2), NULL) AS auc
        FROM ({sql}) ORDER BY version
    """
    return database.select(ModelQuality, with_auc, since=since)
