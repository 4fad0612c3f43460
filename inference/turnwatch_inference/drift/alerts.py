"""Formats findings as an alert."""

from datetime import UTC, datetime
from typing import Any

from turnwatch_core.events import Channel
from turnwatch_core.records import Alert
from turnwatch_inference.drift.findings import Finding
from turnwatch_inference.drift.subjects import Subject

_ADVICE_BY_ACTION = {
    "fix_bot": "The bot is doing worse, which retraining will not cure: look at the bot first.",
    "retrain": "The model no longer fits this traffic: retrain it once labels have arrived.",
    "review": "Nothing points at the bot or at the model: read the examples.",
}
_UNTRAINED_NOTE = " The model has been replaced by one that has not learnt from this traffic."


def build_drift_alert(bot_id: str | None, channel: Channel, findings: list[Finding]) -> Alert:
    findings = sorted(findings, key=lambda finding: -finding.z_score)
    primary, action = findings[0], _choose_action(findings)
    since = min(finding.since for finding in findings)
    others = f", and {len(findings) - 1} more" if len(findings) > 1 else ""
    direction = "up" if primary.after > primary.before else "down"
    changes = "; ".join(map(_format_finding, findings))
    return Alert(
        kind="drift",
        title=f"Drift on {_format_stream(bot_id, channel)}: "
        f"{primary.signal.label} is {direction}{others}",
        detail=f"Since {_format_time(since)}: {changes}. {_ADVICE_BY_ACTION[action]}"
        + _UNTRAINED_NOTE * any(finding.is_carried for finding in findings),
        since=since,
        bot_id=bot_id,
        channel=channel,
        examples=primary.examples,
        evidence={"cure": action, "findings": list(map(_build_evidence, findings))},
    )


def build_subject_alert(bot_id: str | None, channel: Channel, subjects: list[Subject]) -> Alert:
    """It names dialogs and quotes none, so that no copy of a text outlives its erasure."""
    subjects = sorted(subjects, key=lambda subject: -subject.finding.after)
    findings, kind = [one.finding for one in subjects], "new" if subjects[0].is_new else "growing"
    others = f", and {len(subjects) - 1} more" if len(subjects) > 1 else ""
    since = min(finding.since for finding in findings)
    shares = "; ".join(f"from {one.before:.0%} to {one.after:.0%}" for one in findings)
    evidence = [_build_evidence(one.finding) | {"is_new": one.is_new} for one in subjects]
    return Alert(
        kind="subject",
        title=f"A {kind} subject on {_format_stream(bot_id, channel)}{others}",
        detail=f"Since {_format_time(since)}, the share of dialogs went {shares}. "
        "Read the examples, and check that the bot can handle them.",
        since=since,
        bot_id=bot_id,
        channel=channel,
        examples=[dialog_id for finding in findings for dialog_id in finding.examples],
        evidence={"findings": evidence},
    )


def _format_stream(bot_id: str | None, channel: Channel) -> str:
    return f"{bot_id} ({channel})" if bot_id else channel


def _format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M UTC")


def _choose_action(findings: list[Finding]) -> str:
    causes = {finding.cause for finding in findings}
    return "fix_bot" if "bot" in causes else "retrain" if "model" in causes else "review"


def _format_finding(finding: Finding) -> str:
    spec = finding.signal.format_spec
    scopes = {
        "in bot version": finding.bot_version,
        "mostly on the topic": finding.topic,
        "mostly at the prompt": finding.prompt,
    }
    scope = "".join(f", {prefix} {name}" for prefix, name in scopes.items() if name)
    return (
        f"{finding.signal.label} went from {finding.before:{spec}} to {finding.after:{spec}}{scope}"
    )


def _build_evidence(finding: Finding) -> dict[str, Any]:
    names = ("before", "after", "since", "dialogs", "bot_version", "topic", "prompt")
    return {"signal": finding.signal.name} | {name: getattr(finding, name) for name in names}
