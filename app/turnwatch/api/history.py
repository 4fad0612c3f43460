"""The search of ended dialogs: as pages of JSON, or as one CSV file."""

import csv
import io
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Query, Response
from msgspec.structs import asdict

from turnwatch.api.access import BotViewer
from turnwatch.api.bodies import build_response
from turnwatch.api.cursors import decode_cursor, encode_cursor
from turnwatch_core.errors import InputError
from turnwatch_core.events import Channel, Id, Outcome
from turnwatch_storage import search
from turnwatch_storage.database import Database
from turnwatch_storage.figures import Condition
from turnwatch_storage.search import DialogFilter, FoundDialog
from turnwatch_storage.subject_regions import MAX_TOKEN_LENGTH, SubjectRegion

router = APIRouter(tags=["dialogs"])

MAX_PAGE_SIZE = 1000
MAX_EXPORT_SIZE = 10_000
_FORMULA_PREFIXES = tuple("=+-@\N{FULLWIDTH EQUALS SIGN}\N{FULLWIDTH PLUS SIGN}")
_FORMULA_PREFIXES += ("\N{FULLWIDTH HYPHEN-MINUS}", "\N{FULLWIDTH COMMERCIAL AT}")
_STATUS_COLUMNS = (
    *("dialog_id", "episode", "bot_id", "bot_version", "channel", "queue", "language", "category"),
    *("turn_count", "peak_risk", "threshold", "handoffs", "agent_id", "closed_by", "last_message"),
)
_LABEL_COLUMNS = ("outcome", "satisfaction", "nps", "verdict")

Text = Annotated[str | None, Query(max_length=256)]
Instant = Annotated[datetime | None, Query(description="epoch seconds or ISO 8601; UTC by default")]

_BotIds = Annotated[list[Id], msgspec.Meta(min_length=1, max_length=1000)]


def _read_bot_ids(
    bots: Annotated[str | None, Query(description='A JSON array, such as ["shop","bank"]')] = None,
) -> list[str] | None:
    try:
        return msgspec.json.decode(bots, type=_BotIds) if bots else None
    except msgspec.DecodeError as error:
        raise InputError(f"parameter `bots`: expected a JSON array of bot ids ({error})") from None


BotIds = Annotated[list[str] | None, Depends(_read_bot_ids)]


def _read_filter(
    caller: BotViewer,
    bots: BotIds,
    q: Text = None,
    bot_id: Text = None,
    bot_version: Text = None,
    channel: Channel | None = None,
    queue: Text = None,
    category: Text = None,
    reason: Text = None,
    tag: Text = None,
    outcome: Outcome | None = None,
    handoff: search.HandoffFilter | None = None,
    since: Instant = None,
    until: Instant = None,
    has_bot_id: bool | None = None,
    condition: Condition | None = None,
    prompt: Text = None,
    failed_prompt: Text = None,
    tool: Text = None,
    failed_tool: Text = None,
    subject: Annotated[str | None, Query(max_length=MAX_TOKEN_LENGTH)] = None,
    arm: search.TrialArm | None = None,
) -> DialogFilter:
    text = q.strip() if q else None
    return DialogFilter(
        text=text or None,
        dialog_id=caller.gateway.get_public_id(text) if text else None,
        bot_id=bot_id or None,
        bot_version=bot_version or None,
        channel=channel,
        queue=queue or None,
        category=category or None,
        reason=reason or None,
        tag=tag or None,
        outcome=outcome,
        handoff=handoff,
        since=to_epoch_seconds(since) if since else None,
        until=to_epoch_seconds(until) if until else None,
        bots=bots,
        has_bot_id=has_bot_id,
        condition=condition,
        prompt=prompt or None,
        failed_prompt=failed_prompt or None,
        tool=tool or None,
        failed_tool=failed_tool or None,
        subject=SubjectRegion.decode_token(subject) if subject else None,
        arm=arm,
    )


Filter = Annotated[DialogFilter, Depends(_read_filter)]


def fetch_page(
    database: Database, dialog_filter: DialogFilter, limit: int, after: str | None
) -> dict[str, Any]:
    if limit > MAX_PAGE_SIZE:
        raise InputError(f"parameter `limit`: at most {MAX_PAGE_SIZE} with `state=closed`")
    cursor = decode_cursor(after, tuple[float, str, int])
    dialogs = search.find_dialogs(database, dialog_filter, limit + 1, cursor)
    found = search.add_details(database, dialogs[:limit], dialog_filter.text)
    last = dialogs[limit - 1] if len(dialogs) > limit else None
    return {
        "dialogs": [
            asdict(status) | {"labels": labels, "match": match} for status, labels, match in found
        ],
        "next": last and encode_cursor(search.get_sort_key(last)),
    }


@router.get(
    "/v1/dialogs.csv", responses={200: {"content": {"text/csv": {}}}}, response_class=Response
)
def export_dialogs(caller: BotViewer, dialog_filter: Filter) -> Response:
    """Every ended dialog that matches, one a row. More than 10,000 are refused."""
    database = caller.gateway.queries.database
    dialogs = search.find_dialogs(database, dialog_filter, MAX_EXPORT_SIZE + 1)
    if len(dialogs) > MAX_EXPORT_SIZE:
        raise InputError(f"over {MAX_EXPORT_SIZE:,} dialogs match: choose a shorter period")
    output = io.StringIO()
    writer = csv.writer(output, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(["occurred_at", *_STATUS_COLUMNS, "reasons", "tags", *_LABEL_COLUMNS, "match"])
    writer.writerows(map(_build_row, search.add_details(database, dialogs, dialog_filter.text)))
    headers = build_download_headers("dialogs.csv")
    # Without the byte order mark, Excel reads the file in the system's code page.
    return Response(output.getvalue().encode("utf-8-sig"), headers=headers, media_type="text/csv")


@router.get("/v1/dialog-count")
def count_dialogs(caller: BotViewer, dialog_filter: Filter) -> Response:
    """How many ended dialogs match the filters of `GET /v1/dialogs`."""
    count = search.count_dialogs(caller.gateway.queries.database, dialog_filter)
    return build_response({"count": count})


@router.get("/v1/dialog-filters", include_in_schema=False)
def list_filter_values(caller: BotViewer) -> Response:
    """For the console's menus."""
    return build_response(search.list_filter_values(caller.gateway.queries.database))


def build_download_headers(file_name: str) -> dict[str, str]:
    return {
        "content-disposition": f'attachment; filename="{file_name}"',
        "cache-control": "no-store",
        "x-content-type-options": "nosniff",
    }


def to_epoch_seconds(instant: datetime) -> float:
    return instant.replace(tzinfo=instant.tzinfo or UTC).timestamp()


def _build_row(found: FoundDialog) -> list[object]:
    occurred_at = datetime.fromtimestamp(search.get_sort_key(found.status)[0], UTC)
    cells = [
        occurred_at.isoformat(timespec="seconds"),
        *(getattr(found.status, name) for name in _STATUS_COLUMNS),
        "; ".join(found.status.reasons),
        "; ".join(found.status.tags),
        *(getattr(found.labels, name) for name in _LABEL_COLUMNS),
        found.match,
    ]
    return list(map(_escape_formula, cells))


def _escape_formula(cell: object) -> object:
    """A spreadsheet reads a cell that begins with an apostrophe as text."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_PREFIXES)
    return f"'{cell}" if is_formula else cell
