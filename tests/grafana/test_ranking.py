"""The query that the API and the live floor share."""

import random
import time

from clickhouse_driver import Client

from turnwatch_core.records import DialogStatus
from turnwatch_storage.queries import Queries, build_open_dialogs_sql
from turnwatch_storage.writer import Writer

HOUR = 3600


def test_the_latest_revision_decides_whichever_hour_it_falls_in(database):
    generator, now = random.Random(1), time.time()
    revisions, latest = [], []
    for number in range(300):
        # Some hours before and after the idle limit, but never at it.
        ages = sorted(generator.choices([0, 1, 2, 4, 5], k=generator.randint(1, 4)), reverse=True)
        for revision, age in enumerate(ages, 1):
            status = DialogStatus(
                f"d{number % 200}", int(now) - number, now, now - age * HOUR, revision
            )
            status.risk = generator.randrange(32) / 32
            revisions += [status] * generator.randint(1, 2)
        status.state = generator.choice(["open", "open", "closed"])
        latest.append(status)
    generator.shuffle(revisions)
    for part in range(4):
        Writer(database).write(revisions[part::4])

    open_dialogs = (
        dialog for dialog in latest if dialog.state == "open" and dialog.updated_at > now - 3 * HOUR
    )
    expected = sorted((-dialog.risk, dialog.dialog_id) for dialog in open_dialogs)
    queries = Queries(database, idle_seconds=3 * HOUR)
    for limit in (1, 20, 1000):
        ranking = queries.list_open_dialogs(limit)
        assert [(-dialog.risk, dialog.dialog_id) for dialog in ranking] == expected[:limit]


def test_ranking_reads_no_history(database, clickhouse_url):
    now = time.time()

    def count_rows_read():
        with Client.from_url(clickhouse_url) as client:
            assert len(client.execute(build_open_dialogs_sql(str(now - 900), limit="50"))) == 1
            return client.last_query.progress.rows

    Writer(database).write([DialogStatus("live", int(now), now, now)])
    before = count_rows_read()
    past = [now - hours * HOUR for hours in range(2, 200)]  # one insert may span many hours
    Writer(database).write([DialogStatus("old", int(at), at, at) for at in past])
    assert count_rows_read() == before


def test_columns_from_later_migrations_reach_the_ranking(database):
    now = int(time.time())
    status = DialogStatus("d", now, now, now, mode="holdout", flagged=True, intervened=True)
    status.occurred_at = now - 60
    Writer(database).write([status])
    assert Queries(database, idle_seconds=900).list_open_dialogs(1) == [status]
