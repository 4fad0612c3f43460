"""The versions of each section of the settings, and putting an earlier one back."""

import asyncio
from itertools import pairwise
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response
from msgspec import Struct

from turnwatch.api.access import Admin, Caller, Viewer
from turnwatch.api.bodies import build_action_response, build_response
from turnwatch.api.openapi import describe_route
from turnwatch.services.sections import SECTION_TYPES
from turnwatch_core.records import Action, SectionRevision
from turnwatch_core.sections import POLICY, Change, SectionType, list_changes, mask_secrets
from turnwatch_storage.sections import list_versions

router = APIRouter(tags=["settings"])

_PAGE_VERSIONS = 20

BaseVersion = Annotated[
    int | None, Query(ge=0, lt=2**63, description="409 unless the section is at this version")
]


class Version(Struct):
    version: int
    at: float
    actor: str
    restored_version: int | None
    value: dict[str, Any]  # only the keys that are set, with secrets masked
    changes: list[Change] = []  # from the version before; only in the list of versions


class VersionPage(Struct):
    revisions: list[Version]
    is_restorable: bool
    next: int | None


@router.get("/v1/settings/{section}", openapi_extra=describe_route(response_type=Version))
def get_section(caller: Viewer, section: str) -> Response:
    """The version in force. Only an admin may read a section other than `policy`."""
    revision = caller.gateway.sections.get_revision(_get_section_type(caller, section))
    return build_response(_build_version(revision))


@router.get(
    "/v1/settings/{section}/revisions", openapi_extra=describe_route(response_type=VersionPage)
)
def list_revisions(
    caller: Viewer, section: str, after: Annotated[int | None, Query(ge=1, lt=2**63)] = None
) -> Response:
    """The newest first. `next` is the `after` of the following page, or null."""
    section_type = _get_section_type(caller, section)
    revisions = _list_revisions(caller, section_type, after and after - 1, _PAGE_VERSIONS + 1)
    versions = list(map(_build_version, revisions[:_PAGE_VERSIONS]))
    for version, (newer, older) in zip(versions, pairwise(revisions), strict=False):
        version.changes = list_changes(older.value, newer.value)
    cursor = versions[-1].version if len(revisions) > _PAGE_VERSIONS else None
    return build_response(VersionPage(versions, section_type.is_restorable, cursor))


@router.post(
    "/v1/settings/{section}/revisions/{version}/restore",
    openapi_extra=describe_route(response_type=Action),
)
async def restore_revision(
    caller: Admin, section: str, version: int, base_version: BaseVersion = None
) -> Response:
    """Make a new version with the value of an earlier one."""
    gateway, section_type = caller.gateway, _get_section_type(caller, section)
    if not section_type.is_restorable:
        raise HTTPException(409, f"earlier versions of the {section} cannot be restored")
    found = await asyncio.to_thread(_list_revisions, caller, section_type, version, 1)
    if not found or found[0].version != version:
        raise HTTPException(404, f"the {section} has no stored version {version}")
    value = section_type.decode(found[0].value, gateway.hash_key)
    action = await gateway.sections.update_value(
        section_type, lambda _: value, caller.build_command_fields(), base_version, version
    )
    return build_action_response(action)


def _get_section_type(caller: Caller, name: str) -> SectionType[Any]:
    section_type = next((one for one in SECTION_TYPES if one.name == name), None)
    if section_type is None:
        raise HTTPException(404, "no such section of the settings")
    if section_type is not POLICY and caller.role != "admin":
        raise HTTPException(403, "this needs the role admin")
    return section_type


def _list_revisions(
    caller: Caller, section_type: SectionType[Any], max_version: int | None, limit: int
) -> list[SectionRevision]:
    """The version in force comes from memory, since the table may not have it yet."""
    current = caller.gateway.sections.get_revision(section_type)
    is_included = max_version is None or max_version >= current.version
    max_stored = current.version - 1 if is_included else max(0, max_version or 0)
    stored = list_versions(caller.gateway.queries.database, section_type.name, max_stored, limit)
    return [current, *stored][:limit] if is_included else stored


def _build_version(revision: SectionRevision) -> Version:
    value = mask_secrets(revision.value)
    return Version(revision.version, revision.at, revision.actor, revision.restored_version, value)
