"""Rebuilding lost state from the tables, which show what the coordinator last published."""

import time
import uuid
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from turnwatch.bootstrap import local_state
from turnwatch_core import data_dir
from turnwatch_core.errors import InputError
from turnwatch_core.journal import LogRow
from turnwatch_core.messages import (
    CoordinatorInput,
    HandoffRequest,
    Promote,
    SetAgent,
    SetKillSwitch,
    SetWatchList,
)
from turnwatch_core.records import AgentProfile, Handoff
from turnwatch_core.sections import POLICY
from turnwatch_core.settings import Policies, Settings
from turnwatch_storage.database import Database
from turnwatch_storage.journal import DamagedStateError, LogFile
from turnwatch_storage.models import ModelStore
from turnwatch_storage.queries import Queries
from turnwatch_storage.schema import migrate
from turnwatch_storage.sections import list_current_sections
from turnwatch_storage.watch_lists import get_watch_lists
from turnwatch_streams.machine import COORDINATOR_LOG

_MAX_HANDOFFS = 100_000  # of each status
_RESOLVE_ALERTS_SQL = """
    INSERT INTO alerts
    SELECT * REPLACE (
        'resolved' AS state, revision + 1 AS revision, toFloat64(now()) AS resolved_at
    )
    FROM (SELECT * FROM alerts FINAL WHERE state = 'firing')
"""
_OUTCOMES = {
    "dialogs": "The state of open dialogs was lost. Each starts afresh at its next turn.",
    "coordinator": "The coordinator was rebuilt from the tables: the kill switch, the roster, "
    "settings, promoted models, watch lists and open handoffs. What it had learnt is lost.",
}


def recover_state(settings: Settings) -> Iterator[str]:
    """Replace whatever is damaged in the data directory. Yields a line for each repair."""
    directory = settings.data_dir
    if settings.kafka or not (directory / "lock").exists():
        raise InputError(f"{directory} is not the data directory of an embedded Turnwatch")
    with data_dir.lock_directory(directory), local_state.open_clickhouse(settings) as url:
        migrate(database := Database(url), settings.retention_days)
        with closing(_open_or_replace_logs(directory / local_state.LOG_FILE)) as logs:
            for name, journal in local_state.open_journals(directory, database, logs).items():
                if journal.reset_lost_log():
                    yield f"The {name} log was lost, with up to 10 s of input before the stop."
                try:
                    journal.load_checkpoint()
                except DamagedStateError:
                    rows = journal.read_rows()
                    if name == "coordinator":
                        inputs = prepare_new_coordinator(database, settings)
                        rows.insert(0, LogRow(0, time.time(), COORDINATOR_LOG.encode(inputs)))
                    journal.reset(rows)
                    yield _OUTCOMES[name]


def prepare_new_coordinator(database: Database, settings: Settings) -> list[CoordinatorInput]:
    """Returns the inputs that bring a new coordinator to the state that the tables show.

    It also resolves the stored alerts, which that coordinator would never resolve.
    """
    database.execute(_RESOLVE_ALERTS_SQL)
    queries = Queries(database, settings.idle_seconds)

    def build_fields() -> dict[str, Any]:
        return {"action_id": uuid.uuid4().hex, "actor": "recovery"}

    profiles = [
        AgentProfile(**{name: getattr(agent, name) for name in AgentProfile.__struct_fields__})
        for agent in queries.list_agents()
    ]
    promoted = ModelStore(database).get_serving().promoted
    sections = list_current_sections(database)
    policies = (POLICY.decode(one.value) for one in sections if one.section == POLICY.name)
    return [
        *sections,
        SetKillSwitch(queries.get_controls().kill_switch, **build_fields()),
        *(SetAgent(profile, **build_fields()) for profile in profiles),
        *(Promote(model, **build_fields()) for model in promoted),
        *(SetWatchList(one, **build_fields()) for one in get_watch_lists(database).lists),
        *_build_requests(queries, next(policies, settings.policy)),
    ]


def _build_requests(queries: Queries, policy: Policies) -> Iterator[HandoffRequest]:
    """As the step sent them: first with the original trigger, then with any later request."""
    for status in ("waiting", "held", "transferred"):
        for stored in reversed(queries.list_handoffs(_MAX_HANDOFFS, status=status)):
            if _is_open_need(stored, policy):
                handoff = replace(stored, status="waiting", delivery="none")
                handoff.agent_id = handoff.team = handoff.transferred_at = None
                yield HandoffRequest(handoff)
                if handoff.asked_at is not None:
                    yield HandoffRequest(replace(handoff, trigger="request"))


def _is_open_need(handoff: Handoff, policy: Policies) -> bool:
    if handoff.picked_up_at is not None:
        return False
    if not handoff.occupies_agent:
        return handoff.status != "transferred"
    awaits_pickup = policy.resolve(handoff.bot_id, handoff.queue).reports_pickup
    return awaits_pickup or handoff.delivery in ("pending", "failed")


def _open_or_replace_logs(path: Path) -> LogFile:
    try:
        return LogFile(path)
    except DamagedStateError:
        for damaged in path.parent.glob(f"{path.name}*"):  # with its write-ahead log
            damaged.unlink()
        return LogFile(path)
