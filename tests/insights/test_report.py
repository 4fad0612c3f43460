"""The report against a plain reading of its definitions, and against History's lists."""

import time
from urllib.parse import parse_qsl

import lxml.html
import msgspec
import pytest
from pytest import approx
from scipy.stats import binomtest

from tests.insights.traffic import BAD_PROMPT, DAY, SPECIAL_BOT, SUBJECTS, THRESHOLD, store_traffic
from turnwatch.services.insights import build_period, build_report, render_page
from turnwatch_core.failure import has_bot_failed
from turnwatch_storage import search
from turnwatch_storage.database import Database
from turnwatch_storage.schema import migrate
from turnwatch_storage.subject_regions import SubjectRegion

NOW = int(time.time())
PERIOD = build_period(NOW - 7 * DAY, NOW)


@pytest.fixture(scope="module")
def database(clickhouse):
    database = Database(f"{clickhouse.url}_insights")
    migrate(database, retention_days=90)
    return database


@pytest.fixture(scope="module")
def dialogs(database):
    return store_traffic(database, NOW)


@pytest.fixture(scope="module")
def report(database, dialogs):
    return build_report(database, PERIOD, holdout_share=0.25)


def select_dialogs(dialogs, period, **fields):
    return [
        dialog
        for dialog in dialogs
        if dialog.status.state == "closed"
        and period.since <= dialog.status.occurred_at < period.until
        and all(getattr(dialog.status, name) == value for name, value in fields.items())
    ]


def has_failed(dialog):
    return has_bot_failed(dialog.labels, intervened=dialog.status.intervened)


def is_presumed_failure(dialog):
    is_at_risk = dialog.status.peak_risk >= THRESHOLD
    return is_at_risk if has_failed(dialog) is None else has_failed(dialog)


def compute_figures(dialogs):
    handoffs = [one.handoff for one in dialogs if one.handoff and one.handoff.status != "shadow"]
    handed_off = sum(one.status == "transferred" for one in handoffs)
    unanswered = sum(one.status != "transferred" and bool(one.asked_at) for one in handoffs)
    failures = [failed for failed in map(has_failed, dialogs) if failed is not None]
    waits = sorted(one.picked_up_at - one.requested_at for one in handoffs if one.picked_up_at)
    return {
        "dialogs": len(dialogs),
        "contained": 1 - (handed_off + unanswered) / len(dialogs),
        "handed_off": handed_off / len(dialogs),
        "unanswered": unanswered / len(dialogs),
        "failed": sum(failures) / len(failures),
        "at_risk": sum(one.status.peak_risk >= THRESHOLD for one in dialogs) / len(dialogs),
        "pickup_median": waits[len(waits) // 2] if waits else None,
        "pickup_p90": waits[int(0.9 * len(waits))] if waits else None,
    }


def iter_counts(value):
    if isinstance(value, dict) and "query" in value:
        yield value["query"], value["dialogs"]
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from iter_counts(child)


def parse_filter(query):
    fields = dict(parse_qsl(query))
    if "bots" in fields:
        fields["bots"] = msgspec.json.decode(fields["bots"])
    if "subject" in fields:
        fields["subject"] = msgspec.to_builtins(SubjectRegion.decode_token(fields["subject"]))
    return msgspec.convert(fields, search.DialogFilter, strict=False)


def test_figures_follow_their_definitions_by_when_dialogs_took_place(report, dialogs):
    slices = [(report.figures, {})]
    slices += [(row.figures, {"bot_id": row.bot_id}) for row in report.bots]
    assert {row.bot_id for row in report.bots} == {"shop", SPECIAL_BOT, None}
    for figures, fields in slices:
        expected = compute_figures(select_dialogs(dialogs, PERIOD, **fields))
        assert {name: one.value for name, one in figures.items()} == approx(expected)
        expected = compute_figures(select_dialogs(dialogs, report.previous_period, **fields))
        assert {name: one.previous.value for name, one in figures.items()} == approx(expected)
    failed = report.figures["failed"]
    interval = binomtest(failed.count.dialogs, failed.total.dialogs).proportion_ci(0.95, "wilson")
    assert failed.interval == approx(tuple(interval), abs=1e-5)
    volumes = [bucket.figures["dialogs"] for bucket in report.series]
    assert sum(one.value for one in volumes) == report.figures["dialogs"].value
    assert sum(one.previous.value for one in volumes) == report.figures["dialogs"].previous.value


def test_the_planted_prompt_and_tool_lead_as_rates_over_their_exposure(report, dialogs):
    shop = select_dialogs(dialogs, PERIOD, bot_id="shop")
    prompts = [row for row in report.prompts if row.bot_id == "shop"]
    assert [row.name for row in prompts] == [BAD_PROMPT, "ask-item"]
    figure, exposed = prompts[0].figures["prompt_failed"], [d for d in shop if d.has_bad_prompt]
    assert figure.total.dialogs == len(exposed)
    assert figure.count.dialogs == sum(map(is_presumed_failure, exposed))
    assert (figure.change, prompts[1].figures["prompt_failed"].change) == ("worse", None)

    [tool] = [row for row in report.tools if row.bot_id == "shop"]
    figure, statuses = tool.figures["tool_failed"], [d.tool_status for d in shop if d.tool_status]
    assert (tool.name, figure.value) == ("track", approx(statuses.count("error") / len(statuses)))
    assert (figure.previous.value, figure.change) == (0, "worse")


def test_failures_are_grouped_by_subject(report, dialogs):
    failures = [one.subject for one in select_dialogs(dialogs, PERIOD) if is_presumed_failure(one)]
    found = {}
    for group in report.groups:
        [subject] = {example.text.rsplit(" ", 1)[0] for example in group.examples}
        found[subject] = group.figure.count.dialogs
    assert found == {subject: failures.count(subject) for subject in SUBJECTS}


def test_each_number_leads_to_as_many_dialogs(database, report):
    shortened = msgspec.structs.replace(
        report,
        series=report.series[1:2],
        bots=[
            msgspec.structs.replace(row, figures={"": row.figures["failed"]}) for row in report.bots
        ],
        versions=report.versions[:1],
        prompts=report.prompts[:2],
        tools=report.tools[:2],
        groups=report.groups[:1],
        impacts=report.impacts[:1],
    )
    counts = dict(iter_counts(msgspec.to_builtins(shortened)))
    names = {name for query in counts for name, _ in parse_qsl(query)}
    assert names >= set(search.DialogFilter.__struct_fields__[-8:])
    for query, expected in counts.items():
        dialog_filter = parse_filter(query)
        assert search.count_dialogs(database, dialog_filter) == expected, query
        if dialog_filter.since == PERIOD.since and dialog_filter.bot_version is None:
            assert len(search.find_dialogs(database, dialog_filter, 1000)) == expected, query


def test_a_report_on_one_bot_equals_that_of_a_reader_limited_to_it(database, report):
    assert [alert.title for alert in report.alerts] == ["Other", "Risk is up"]
    chosen = build_report(database, PERIOD, "shop")
    limited = build_report(database.limit_to_bots({"shop"}), PERIOD)
    for one in (chosen, limited):
        assert [alert.title for alert in one.alerts] == ["Risk is up"]
        assert [trial.impact.bot_id for trial in one.impacts] == ["shop"]
        assert {row.bot_id for row in one.bots + one.versions + one.prompts + one.tools} == {"shop"}
    counts = [
        [count for _, count in iter_counts(msgspec.to_builtins(one))] for one in (chosen, limited)
    ]
    assert counts[0] == counts[1]


def test_a_limited_report_leads_an_unlimited_reader_to_the_same_dialogs(database, report):
    limited = build_report(database.limit_to_bots({"shop", SPECIAL_BOT}), PERIOD)
    assert 0 < limited.figures["dialogs"].value < report.figures["dialogs"].value
    parts = limited.figures["failed"], limited.series[1].figures["dialogs"], limited.groups[0]
    for query, expected in iter_counts(msgspec.to_builtins(list(parts))):
        assert search.count_dialogs(database, parse_filter(query)) == expected, query


def test_a_second_bot_limit_only_narrows_the_first(database, dialogs):
    disjoint = database.limit_to_bots({"shop"}).limit_to_bots({SPECIAL_BOT})
    assert build_report(disjoint, PERIOD).figures["dialogs"].value == 0


def test_the_page_fetches_nothing_and_keeps_text_as_text(report):
    page = lxml.html.fromstring(render_page(report, "https://example.com/watch/"))
    assert page.xpath("//script | //img | //link | //td//b[text() = 'yours']") == []
    assert all(text in page.text_content() for text in (BAD_PROMPT, SPECIAL_BOT, SUBJECTS[0]))
    links = page.xpath("//a/@href")
    assert all(link.startswith("https://example.com/watch/#/") for link in links)
    assert f"https://example.com/watch/#/history?{report.figures['failed'].count.query}" in links
    assert "<a " not in render_page(report)


def test_a_period_without_dialogs_has_no_rates(database, dialogs):
    report = build_report(database, build_period(NOW - 90 * DAY, NOW - 89 * DAY))
    assert {one.value for one in report.figures.values()} == {0, None}
    assert report.bots == report.prompts == report.groups == report.alerts == []
    assert "None in this period" in render_page(report)
