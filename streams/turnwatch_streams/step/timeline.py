"""Which model, calibration, policy and watch lists apply to each part of a dialog log.

A `Serving` announces a promotion, and the previous model goes on scoring. Once the runtime has
loaded the new one, it appends `ModelLoaded`, and the switch happens there, on every replay too.
"""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from turnwatch_core.formats import Format
from turnwatch_core.learning.calibration import Calibration
from turnwatch_core.messages import Entry, ModelLoaded, StepInput
from turnwatch_core.records import SectionRevision, Serving, StoredModel, WatchLists

Entries = Sequence[Entry[StepInput]]

_MAX_CHANGES = 8  # for a replay that starts before the checkpoint


class ModelChange(Struct):
    """It applies to the entries after `offset`."""

    offset: int
    model: StoredModel | None = None  # None: the configured one
    calibrations: dict[str, Calibration] = {}  # by model version
    watch_lists: WatchLists = field(default_factory=WatchLists)
    policy: SectionRevision | None = None  # None: the settings file's


class ModelTimeline(Struct):
    announced: Serving = field(default_factory=Serving)
    changes: list[ModelChange] = field(default_factory=lambda: [ModelChange(-1)])

    @property
    def pending_model(self) -> StoredModel | None:
        """The promoted model, until the log has switched to it."""
        promoted = self.announced.promoted
        return promoted[-1] if promoted and promoted[-1] != self.changes[-1].model else None

    def get_required_models(self, entries: Entries) -> set[StoredModel]:
        """Those that may score these entries, before `add_changes` has seen them."""
        models = {self._get_change(entry).model for entry in entries}
        for entry in entries:
            models.update(item.model for item in entry.inputs if isinstance(item, ModelLoaded))
        return {model for model in models if model}

    def add_changes(self, entries: Entries) -> bool:
        """Returns whether there were any. Repeated and outdated inputs are ignored."""
        del self.changes[:-_MAX_CHANGES]
        change_count = len(self.changes)
        for entry in entries:
            for item in entry.inputs:
                if isinstance(item, (Serving, WatchLists, SectionRevision, ModelLoaded)):
                    self._add_change(entry.offset, item)
        return len(self.changes) > change_count

    def split_entries(self, entries: Entries) -> list[tuple[ModelChange, Entries]]:
        """Runs of consecutive entries, each with the change that applies to it."""
        return [(change, list(run)) for change, run in groupby(entries, self._get_change)]

    def _add_change(
        self, offset: int, item: Serving | WatchLists | SectionRevision | ModelLoaded
    ) -> None:
        latest = self.changes[-1]
        if isinstance(item, ModelLoaded):
            if item.model == self.pending_model and offset >= latest.offset:
                self.changes.append(replace(latest, offset=offset, model=item.model))
        elif isinstance(item, WatchLists):
            if item.revision > latest.watch_lists.revision:
                self.changes.append(replace(latest, offset=offset, watch_lists=item))
        elif isinstance(item, SectionRevision):
            known = latest.policy  # each process's start announces it again
            if known is None or (item.revision > known.revision and item.value != known.value):
                self.changes.append(replace(latest, offset=offset, policy=item))
        elif item.revision > self.announced.revision:
            self.announced = item
            model = latest.model if item.promoted else None
            self.changes.append(
                replace(latest, offset=offset, model=model, calibrations=item.calibrations)
            )

    def _get_change(self, entry: Entry[StepInput]) -> ModelChange:
        earlier = (change for change in reversed(self.changes) if change.offset < entry.offset)
        return next(earlier, self.changes[0])


def _migrate_announcements(announcements: list[tuple[int, dict[str, Any]]]) -> dict[str, Any]:
    """Version 1 listed offsets with a `Serving` each, whose model applied at once."""
    changes: list[dict[str, Any]] = [{"offset": -1}]
    for offset, serving in announcements:
        model = serving["promoted"][-1] if serving["promoted"] else None
        changes.append({"offset": offset, "model": model, "calibrations": serving["calibrations"]})
    return {"announced": announcements[-1][1], "changes": changes}


TIMELINE: Format[ModelTimeline] = Format(
    "the serving model", ModelTimeline, version=2, migrations=[_migrate_announcements]
)
