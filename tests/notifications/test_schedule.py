from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnwatch_core.notifications.schedule import get_due_period
from turnwatch_core.notifications.targets import DigestSchedule

PARIS = ZoneInfo("Europe/Paris")


def parse_time(text):
    return datetime.fromisoformat(text).replace(tzinfo=PARIS).timestamp()


@pytest.mark.parametrize(
    ("period", "now", "covered_until", "expected"),
    [
        ("daily", "2027-03-10 07:59", "2027-03-09", None),
        ("daily", "2027-03-10 08:00", "2027-03-09", ("2027-03-09", "2027-03-10")),
        ("daily", "2027-03-29 08:00", "2027-03-28", ("2027-03-28", "2027-03-29")),  # 23 hours
        ("daily", "2027-03-13 07:00", "2027-03-09", ("2027-03-09", "2027-03-12")),  # downtime
        ("daily", "2027-12-30 09:00", "2027-03-09", ("2027-12-02", "2027-12-30")),
        ("daily", "2027-03-10 09:00", "2027-03-09 18:00", None),  # covered in another time zone
        ("weekly", "2027-03-14 09:00", "2027-03-08", None),
        ("weekly", "2027-03-16 01:00", "2027-03-08", ("2027-03-08", "2027-03-15")),
        ("weekly", "2027-03-15 09:00", "2027-03-13", ("2027-03-08", "2027-03-15")),  # was daily
    ],
)
def test_the_due_period(period, now, covered_until, expected):
    schedule = DigestSchedule(period=period, time_zone="Europe/Paris")
    due = get_due_period(schedule, parse_time(now), parse_time(covered_until))
    assert (due and (due.since, due.until)) == (expected and tuple(map(parse_time, expected)))


@given(
    st.builds(
        DigestSchedule,
        period=st.sampled_from(["daily", "weekly"]),
        time=st.sampled_from(["00:00", "02:30", "23:59"]),
        time_zone=st.sampled_from(["America/Santiago", "Australia/Lord_Howe", "Europe/Paris"]),
    ),
    st.lists(st.integers(1, 10 * 86_400), min_size=20, max_size=40),
)
def test_periods_follow_each_other_without_gap_or_overlap(schedule, pauses):
    now = parse_time("2027-03-20")
    periods = [get_due_period(schedule, now)]
    for seconds in pauses:
        now += seconds
        periods += filter(None, [get_due_period(schedule, now, periods[-1].until)])
        assert now - 8.1 * 86_400 < periods[-1].until <= now
    assert all(earlier.until == later.since for earlier, later in pairwise(periods))
