"""The SQL that defines each figure, for Insights, for History's filters and for Grafana.

A figure counts ended dialogs that meet a condition, so History can list exactly those dialogs.
"""

from typing import Literal, NamedTuple

from turnwatch_storage.queries import build_outcomes_sql

Condition = Literal[
    "contained",
    "handed_off",
    "unanswered",
    "transferred",
    "picked_up",
    "labelled",
    "ended_badly",
    "failed",
    "at_risk",
    "presumed_failed",
]

# Each is a column of `build_facts_sql`, and may name the others.
CONDITIONS: dict[Condition, str] = {
    "contained": "NOT (handed_off OR unanswered)",
    "handed_off": "with_human OR agent_id IS NOT NULL OR transferred OR picked_up",
    "unanswered": "live_request_count > 0 AND NOT handed_off",
    "transferred": "transfer_count > 0",
    "picked_up": "pickup_seconds IS NOT NULL",
    "labelled": "outcome IS NOT NULL OR satisfaction IS NOT NULL",
    # `Labels.failed` and `has_bot_failed`, to which a test holds these two.
    "ended_badly": "ifNull(outcome = 'not_solved' OR satisfaction = 'unsatisfied', 0)",
    "failed": "labelled AND if(intervened, ifNull(verdict, '') != 'false_alarm', ended_badly)",
    "at_risk": "peak_risk >= threshold",
    "presumed_failed": "if(labelled, failed, at_risk)",
}


class Definition(NamedTuple):
    title: str
    description: str
    unit: Literal["dialogs", "share", "seconds"] = "share"
    condition: Condition | None = None  # of the dialogs that it counts
    denominator: Condition | None = None  # None: all dialogs
    is_higher_better: bool = False
    quantile: float | None = None  # of the time to pickup


SUMMARY_FIGURES = {
    "dialogs": Definition("Dialogs", "Ended dialogs that began in the period.", "dialogs"),
    "contained": Definition(
        "Contained",
        "The bot served the whole dialog: it was not handed off, and no request for a person "
        "went unanswered.",
        condition="contained",
        is_higher_better=True,
    ),
    "handed_off": Definition(
        "Handed off", "The dialog was transferred, or an agent joined it.", condition="handed_off"
    ),
    "unanswered": Definition(
        "Unanswered",
        "A person was requested outside shadow mode, and the dialog ended without a handoff.",
        condition="unanswered",
    ),
    "failed": Definition(
        "Failed",
        "Of the labelled dialogs, those that ended badly or in which a person had to be called.",
        condition="failed",
        denominator="labelled",
    ),
    "at_risk": Definition(
        "At risk", "The risk reached the threshold. This needs no label.", condition="at_risk"
    ),
    "pickup_median": Definition(
        "Time to pickup",
        "The median time from a live handoff's request to the agent's first turn or assignment.",
        "seconds",
        "picked_up",
        quantile=0.5,
    ),
    "pickup_p90": Definition(
        "Slow pickups",
        "The 90th percentile of the time to pickup.",
        "seconds",
        "picked_up",
        quantile=0.9,
    ),
}
PROMPT_FAILED = Definition(
    "Failed here",
    "Of the dialogs that reached the prompt, those that failed at it. A dialog without a label "
    "counts as failed if it was at risk.",
)
TOOL_FAILED = Definition(
    "Failed", "Of the dialogs that called the tool, those in which a call of it failed."
)
GROUP_SHARE = Definition(
    "Share of failures",
    "Of the failed dialogs, and those at risk that have no label, the ones on this subject.",
)

_Z = 1.959964  # for 95% intervals
_MAX_CANDIDATE_PROMPTS = 1000
_MIN_PROMPT_FAILURES = 2
_MIN_RANKED_EXPOSURE = 10  # by chance, some of many rare prompts fail every time
# Digits are masked, so that one template with different order numbers is one prompt.
_PROMPT = """
    coalesce(nullIf(activity, ''),
        translate(leftUTF8(ifNull(text, ''), 120), '0123456789', '##########'))
"""
_IS_PROMPT = f"""
    role = 'bot' AND ifNull(activity_type, '') NOT IN ('announcement', 'wait') AND {_PROMPT} != ''
"""
# A step without text counts as one. The marks are the Latin, the full-width and the Arabic.
_IS_QUESTION = """
    (ifNull(activity_type, '') IN ('question', 'confirmation', 'reprompt')
        OR rightUTF8(trimRight(ifNull(text, '')), 1) IN ('', '?', '\uff1f', '\u061f'))
"""


class Scope(NamedTuple):
    """Which ended dialogs a query reads. The fields are SQL."""

    dialogs: str  # a condition on the table `dialogs`
    episodes: str  # a range of `episode` that holds those dialogs, and prunes the other tables
    first_arrival: str  # a DateTime that is not after their arrival
    is_current: str = "1"  # false of the dialogs that belong to the previous period


def build_dialogs_sql(scope: Scope) -> str:
    return f"""
        SELECT *, ifNull(bot_id, '') AS bot, {scope.is_current} AS is_current
        FROM dialogs FINAL WHERE state = 'closed' AND {scope.episodes} AND {scope.dialogs}
    """


def build_facts_sql(scope: Scope) -> str:
    """A row for each dialog, with its labels and a column for each of `CONDITIONS`."""
    outcomes = build_outcomes_sql(
        f"time >= {scope.first_arrival}", f"(episode = 0 OR {scope.episodes})"
    )
    conditions = ", ".join(f"({sql}) AS {name}" for name, sql in CONDITIONS.items())
    return f"""
        SELECT *, {conditions} FROM (
            SELECT * FROM (
                SELECT * FROM ({build_dialogs_sql(scope)}) AS closed LEFT JOIN (
                    SELECT episode, dialog_id, outcome, satisfaction, verdict, nps AS given_nps
                    FROM ({outcomes})
                ) AS outcomes USING (episode, dialog_id)
            ) AS rated LEFT JOIN (
                SELECT episode, dialog_id, countIf(status = 'transferred') AS transfer_count,
                    countIf(asked_at IS NOT NULL OR status = 'abandoned') AS live_request_count,
                    argMin(picked_up_at - requested_at, picked_up_at) AS pickup_seconds
                FROM handoffs FINAL WHERE {scope.episodes} AND status != 'shadow'
                GROUP BY episode, dialog_id
            ) AS requests USING (episode, dialog_id)
        )
    """


def build_counts_sql(definition: Definition) -> tuple[str, str]:
    """A summary figure's numerator and denominator, as aggregates of `build_facts_sql`."""
    return f"countIf({definition.condition or 1})", f"countIf({definition.denominator or 1})"


def build_value_sql(definition: Definition) -> str:
    """A summary figure, as an aggregate of `build_facts_sql`. NULL where it is unknown."""
    count, total = build_counts_sql(definition)
    if definition.quantile is not None:
        return f"quantileExact({definition.quantile})(pickup_seconds)"
    return count if definition.unit == "dialogs" else f"{count} / nullIf({total}, 0)"


def build_interval_sql(count: str, total: str) -> tuple[str, str]:
    """The bounds of Wilson's 95% interval for `count` of `total`. NULL if `total` is 0."""
    centre = f"{count} + {_Z**2 / 2}"
    radius = f"{_Z} * sqrt({count} * ({total} - {count}) / nullIf({total}, 0) + {_Z**2 / 4})"
    low, high = (f"round(({centre} {sign} {radius}) / ({total} + {_Z**2}), 6)" for sign in "-+")
    return f"abs({low})", high


def build_prompts_sql(scope: Scope) -> str:
    """A row for each prompt that the bot said: `name`, and its dialog's key."""
    return f"""
        SELECT episode, dialog_id, {_PROMPT} AS name FROM turns FINAL
        WHERE {scope.episodes} AND {_IS_PROMPT}
    """


def build_failed_prompts_sql(scope: Scope) -> str:
    """For each presumed failure, the prompt at which it failed: `name`, and the dialog's key.

    That is the last prompt before the risk reached the threshold. If it never did, it is the
    question at which the customer left, or else the last prompt before the risk was highest.
    """
    return f"""
        SELECT episode, dialog_id, bot, is_current,
            argMaxIf(role = 'bot' AND {_IS_QUESTION}, turn, role != 'bot' OR {_IS_PROMPT})
                AS is_left_open,
            coalesce(
                minIf(turn, risk >= threshold),
                if(is_left_open, max(turn) + 1, argMax(turn, (risk, turn)))
            ) AS failure_turn,
            arrayLast(
                prompt -> ifNull(prompt.1 < failure_turn, 0),
                arraySort(groupArrayIf((assumeNotNull(turn), {_PROMPT}), {_IS_PROMPT}))
            ).2 AS name
        FROM (
            SELECT episode, dialog_id, turn, role, activity, activity_type, text, risk
            FROM turns FINAL WHERE {scope.episodes} AND turn IS NOT NULL
        ) AS scored JOIN (
            SELECT episode, dialog_id, bot, is_current, threshold
            FROM ({build_facts_sql(scope)}) WHERE presumed_failed
        ) AS failures USING (episode, dialog_id)
        GROUP BY episode, dialog_id, bot, is_current HAVING name != ''
    """


def build_tool_calls_sql(scope: Scope) -> str:
    """A row for each tool call: `name`, `is_error`, and its dialog's key."""
    return f"""
        SELECT episode, dialog_id, call.name AS name, ifNull(call.status = 'error', 0) AS is_error
        FROM (SELECT episode, dialog_id, tool_calls FROM turns FINAL WHERE {scope.episodes})
        ARRAY JOIN tool_calls AS call
    """


def build_prompt_rates_sql(scope: Scope, limit: int) -> str:
    """`PROMPT_FAILED` for the prompts that fail most. See `_build_ranking_sql` for the columns."""
    failures = f"""
        SELECT bot, name, countIf(is_current) AS failure_count,
            countIf(NOT is_current) AS previous_failure_count,
            argMaxIf(dialog_id, episode, is_current) AS failed_dialog_id
        FROM ({build_failed_prompts_sql(scope)})
        GROUP BY bot, name HAVING failure_count >= {_MIN_PROMPT_FAILURES}
        ORDER BY failure_count DESC, bot, name LIMIT {_MAX_CANDIDATE_PROMPTS}
    """
    counts = f"""
        SELECT bot, name, any(failure_count) AS count, uniqExactIf(key, is_current) AS total,
            any(previous_failure_count) AS previous_count,
            uniqExactIf(key, NOT is_current) AS previous_total, any(failed_dialog_id) AS example_id
        FROM ({_join_dialogs(build_prompts_sql(scope), scope)}) AS exposures
        JOIN ({failures}) AS candidates USING (bot, name) GROUP BY bot, name
    """
    return _build_ranking_sql(counts, limit)


def build_tool_rates_sql(scope: Scope, limit: int) -> str:
    """`TOOL_FAILED` for the tools that fail most. See `_build_ranking_sql` for the columns."""
    counts = f"""
        SELECT bot, name, uniqExactIf(key, is_current AND is_error) AS count,
            uniqExactIf(key, is_current) AS total,
            uniqExactIf(key, NOT is_current AND is_error) AS previous_count,
            uniqExactIf(key, NOT is_current) AS previous_total,
            argMaxIf(dialog_id, episode, is_current AND is_error) AS example_id
        FROM ({_join_dialogs(build_tool_calls_sql(scope), scope)})
        GROUP BY bot, name HAVING count > 0
    """
    return _build_ranking_sql(counts, limit)


def _join_dialogs(rows_sql: str, scope: Scope) -> str:
    """A turn's own `bot_id` would not do: only a dialog's first turn need name its bot."""
    owners = f"SELECT episode, dialog_id, bot, is_current FROM ({build_dialogs_sql(scope)})"
    return f"""
        SELECT *, sipHash128(episode, dialog_id) AS key
        FROM ({rows_sql}) AS found JOIN ({owners}) AS owners USING (episode, dialog_id)
    """


def _build_ranking_sql(counts_sql: str, limit: int) -> str:
    """`bot`, `name`, `example_id`, and `count`, `total`, `low` and `high` for both periods.

    The order is by the interval's lower bound, so that a rate must be both high and certain.
    """
    low, high = build_interval_sql("count", "total")
    previous_low, previous_high = build_interval_sql("previous_count", "previous_total")
    return f"""
        SELECT *, {low} AS low, {high} AS high,
            {previous_low} AS previous_low, {previous_high} AS previous_high
        FROM ({counts_sql})
        ORDER BY total >= {_MIN_RANKED_EXPOSURE} DESC, low DESC, bot, name LIMIT {limit}
    """
