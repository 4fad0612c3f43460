"""A renamed field would load as its default, without an error. So every stored name is pinned."""

import pytest
from msgspec import Struct, field

from tests.formats.schema import describe_format, find_formats, read_pinned_lines
from turnwatch_core.formats import Format

FORMATS = find_formats()
each_format = pytest.mark.parametrize("stored_format", FORMATS.values(), ids=FORMATS)


@each_format
def test_no_pinned_name_is_changed_or_removed(stored_format):
    prefix = f"{stored_format.name} v{stored_format.version}: "
    pinned = {line for line in read_pinned_lines() if line.startswith(prefix)}
    missing = sorted(pinned - describe_format(stored_format))
    assert not missing, "keep the stored name with field(name=...), or add a format version"


@each_format
def test_every_stored_name_is_pinned(stored_format):
    unpinned = sorted(describe_format(stored_format) - read_pinned_lines())
    assert not unpinned, "run `python -m tests.formats.schema`"


def test_every_pinned_format_has_a_reader():
    for title in {line.partition(": $")[0] for line in read_pinned_lines()}:
        name, _, version = title.rpartition(" v")
        assert FORMATS[name].version >= int(version)


def test_the_description_follows_stored_names_only():
    class Released(Struct, tag="controls"):
        kill_switch: bool = False

    class Aliased(Struct, tag="controls"):
        is_stopped: bool = field(default=False, name="kill_switch")

    class Renamed(Struct, tag="controls"):
        is_stopped: bool = False

    class Retagged(Released, tag="switches"):
        pass

    released, aliased, renamed, retagged = (
        describe_format(Format("state", list[struct], version=1))
        for struct in (Released, Aliased, Renamed, Retagged)
    )
    assert released == aliased
    assert released - renamed and released - retagged
