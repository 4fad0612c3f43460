"""New versions of the settings' sections, from a command or from the settings file."""

import json

import msgspec
from msgspec.structs import replace

from turnwatch_core.messages import SetSection, SyncSection
from turnwatch_core.records import SectionRevision
from turnwatch_core.sections import POLICY, list_changes
from turnwatch_streams.coordinator.context import CoordinatorContext

_FILE_ACTOR = "settings file"


def apply_input(
    context: CoordinatorContext, item: SetSection | SyncSection | SectionRevision
) -> None:
    if isinstance(item, SetSection):
        _set_section(context, item)
    elif isinstance(item, SyncSection):
        _sync_section(context, item)
    else:  # read from the table, for a coordinator that was rebuilt
        publish_section(context, item)


def publish_section(context: CoordinatorContext, revision: SectionRevision) -> None:
    context.state.sections[revision.section] = revision = replace(revision)
    context.publish(revision)
    if revision.section == POLICY.name:
        context.output.broadcasts.append(revision)


def _set_section(context: CoordinatorContext, command: SetSection) -> None:
    current = _get_revision(context, command.section)
    if command.value == current.value:  # such as a retry, which is no conflict
        context.output.records.append(command.build_action(context.state.now))
    elif command.base_version != current.version:
        refusal = (
            f"{current.actor} changed the {command.section} meanwhile: it is at version "
            f"{current.version}, not {command.base_version}"
        )
        context.output.records.append(command.build_action(context.state.now, refusal))
    else:
        _add_audited_version(context, current, command)


def _sync_section(context: CoordinatorContext, sync: SyncSection) -> None:
    """Always publishes the section: the process that has started is waiting for it."""
    current = _get_revision(context, sync.section)
    if sync.file_value is None or (current.version and sync.file_value == current.file_value):
        if current.version:
            publish_section(context, current)
        return
    value = _merge_entries(current, sync.file_value) if sync.merges_entries else sync.file_value
    current = replace(current, file_value=sync.file_value)
    if not current.version:  # it was in force already, so there is no change to audit
        first = replace(current, version=1, value=value, at=context.state.now, actor=_FILE_ACTOR)
        publish_section(context, first)
    elif value == current.value:
        publish_section(context, current)
    else:
        action_id = f"{sync.section}-{current.version + 1}-{current.revision}"
        command = SetSection(
            sync.section, value, current.version, action_id=action_id, actor=_FILE_ACTOR
        )
        _add_audited_version(context, current, command)


def _get_revision(context: CoordinatorContext, section: str) -> SectionRevision:
    return context.state.sections.get(section) or SectionRevision(section)


def _add_audited_version(
    context: CoordinatorContext, current: SectionRevision, command: SetSection
) -> None:
    now, version = context.state.now, current.version + 1
    revision = replace(
        current,
        version=version,
        value=command.value,
        at=now,
        actor=command.actor,
        restored_version=command.restored_version,
    )
    publish_section(context, revision)
    action = command.build_action(now)
    changes = msgspec.to_builtins(list_changes(current.value, command.value))
    action.detail |= {"version": version, "changes": changes}
    context.output.records.append(action)


def _merge_entries(current: SectionRevision, file_value: str) -> str:
    """The current value, with the top-level keys that the file has added, changed or removed."""
    entries, before, after = map(json.loads, (current.value, current.file_value, file_value))
    for key in before.keys() - after.keys():
        entries.pop(key, None)
    entries |= {key: entry for key, entry in after.items() if before.get(key) != entry}
    return msgspec.json.encode(entries, order="sorted").decode()
