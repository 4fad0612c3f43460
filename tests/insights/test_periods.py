from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnwatch.services.insights import build_period
from turnwatch_core.errors import InputError

ZONES = ["UTC", "Europe/Paris", "Asia/Kathmandu", "America/Santiago", "Australia/Lord_Howe"]
START = 1_767_225_600  # of 2026


def parse_paris_time(text):
    return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo("Europe/Paris")).timestamp()


@pytest.mark.parametrize(
    ("since", "until", "previous_since", "previous_until", "bucket_count"),
    [
        ("2026-05-05", "2026-05-05 14:30", "2026-05-04", "2026-05-04 14:30", 15),
        ("2026-10-25", "2026-10-26", "2026-10-24", "2026-10-25", 25),  # the clocks go back
        ("2026-10-19", "2026-10-26", "2026-10-12", "2026-10-19", 7),
        ("2026-03-30", "2026-04-05 09:00", "2026-03-23", "2026-03-29 09:00", 7),
    ],
)
def test_the_previous_period_has_the_same_times_of_day(
    since, until, previous_since, previous_until, bucket_count
):
    period = build_period(parse_paris_time(since), parse_paris_time(until), "Europe/Paris")
    previous = period.get_previous()
    assert previous.since == parse_paris_time(previous_since)
    assert previous.until == parse_paris_time(previous_until)
    assert len(period.list_buckets(period.get_bucket_size())) == bucket_count


@given(st.integers(0, 8760), st.integers(1, 365 * 86_400), st.sampled_from(ZONES))
def test_buckets_cover_the_period_and_the_previous_one_does_not_overlap(hour, seconds, zone):
    period = build_period(START + 3600 * hour, START + 3600 * hour + seconds, zone)
    buckets = period.list_buckets(period.get_bucket_size())
    assert [one.since for one in buckets] + [period.until] == [period.since] + [
        one.until for one in buckets
    ]
    assert all(one.since < one.until for one in buckets) and len(buckets) < 100
    assert period.get_previous().since <= period.get_previous().until <= period.since


@pytest.mark.parametrize(
    ("since", "until", "zone", "message"),
    [
        (START, START, "UTC", "before `until`"),
        (0, 5, "UTC", "years 2000"),
        (START, START + 367 * 86_400, "UTC", "over 366 days"),
        *((START, START + 1, zone, "IANA") for zone in ("Paris", "Europe", "../x", "", "a\0")),
    ],
)
def test_a_bad_period_is_refused_with_its_cause(since, until, zone, message):
    with pytest.raises(InputError, match=message):
        build_period(since, until, zone)
