"""Personal data to plant in every field, and the search for it afterwards."""

import json
from itertools import count

from tests.support.platforms import replace_each_value
from turnwatch_core.events import Labels, Turn
from turnwatch_storage.database import Database

PLANTED = ("4539148803436467", "DE89370400440532013000", "planted@example.com", "+12025550166")
_FRAGMENTS = ("4539148803436467", "0532013000", "planted@", "2025550166")


def generate_planted_events():
    """Contract events as JSON, with each value in each field in turn, and malformed ones."""
    numbers = count()
    for value in PLANTED:
        for field in (*Turn.__struct_fields__, "type", value):
            yield json.dumps({"dialog_id": f"p{next(numbers)}", "role": "user", field: value})
        for field in Labels.__struct_fields__:
            yield json.dumps({"type": "feedback", "dialog_id": f"p{next(numbers)}", field: value})
        yield f'{{"dialog_id": "p", "text": "{value}'
        yield json.dumps(value)
    yield json.dumps({"dialog_id": int(PLANTED[0]), "role": "user", "turn_id": int(PLANTED[0])})


def generate_planted_reports(platform):
    """A platform's payloads as JSON. Each has a dialog of its own, so that none is a duplicate."""
    numbers = count(1000)
    for value in PLANTED:
        for index, payload in enumerate(platform.build_payloads(0, [("a", "b")])[1]):
            for location, _ in enumerate(replace_each_value(payload, value)):
                new_payload = platform.build_payloads(next(numbers), [("a", "b")])[1][index]
                yield json.dumps(list(replace_each_value(new_payload, value))[location])


def generate_planted_payloads(platforms):
    yield from (("/v1/events", body) for body in generate_planted_events())
    for platform in platforms:
        yield from ((platform.path, body) for body in generate_planted_reports(platform))


def dump_tables(clickhouse_url):
    """Every row of every table, replaced ones included, as text."""
    database = Database(clickhouse_url)
    names = database.execute(
        "SELECT name FROM system.tables WHERE database = currentDatabase() AND engine LIKE '%Tree'"
    )
    return {name: repr(database.execute(f"SELECT * FROM {name}")) for (name,) in names}


def find_leaks(written):
    """Where each trace was found, and what stands around it."""
    return [
        (location, text[max(0, offset - 80) : offset + 40])
        for location, text in written.items()
        for fragment in _FRAGMENTS
        if (offset := text.find(fragment)) >= 0
    ]
