"""Every panel's and rule's SQL, from the committed JSON, as Grafana's read-only user."""

import json
import re
import time

import pytest
from clickhouse_driver.errors import ServerException
from pytest import approx

from tests.grafana.plugin import connect_as_reader, expand, extract_queries, get_default_range
from tests.grafana.traffic import SPECIAL_ID, TrafficSimulator, run_day
from turnwatch.services.insights import build_period, build_report
from turnwatch_core.records import Alert
from turnwatch_dashboards.grafana.documents import PROVISIONING
from turnwatch_storage.database import Database
from turnwatch_storage.queries import Queries
from turnwatch_storage.schema import migrate
from turnwatch_storage.server import LocalServer
from turnwatch_storage.writer import Writer

DASHBOARDS = {
    path.stem.removeprefix("turnwatch-"): json.loads(path.read_text())
    for path in sorted(PROVISIONING.glob("dashboards/*.json"))
}
RULES = json.loads((PROVISIONING / "alerting/turnwatch.json").read_text())["groups"][0]["rules"]
PANELS = [
    pytest.param(name, panel, id=f"{name}: {panel['title']}")
    for name, dashboard_name in DASHBOARDS.items()
    for panel in dashboard_name["panels"]
]
# The types that the plugin turns into text, numbers and times.
READABLE = re.compile(
    r"LowCardinality\((String|Nullable\(String\))\)|DateTime.*"
    r"|(Nullable\()?(String|Bool|U?Int(8|16|32|64)|Float(32|64))\)?"
)
HOSTILE = ["'", "\\", "' OR 1=1 --", "\\') OR 1=1 --", "%27) OR (1", "$__fromTime", "a\0\n", "%"]


class Grafana:
    def __init__(self, server):
        self.database = Database(server.url)
        migrate(self.database, retention_days=90)
        self.client = connect_as_reader(server)

    def run(self, dashboard_name, title, bot="*", dialog="first", ago=0):
        start, end = get_default_range(DASHBOARDS[dashboard_name], time.time() - ago)
        sql = expand(
            extract_queries(DASHBOARDS[dashboard_name])[title], start, end, bot=bot, dialog=dialog
        )
        rows, columns = self.client.execute(sql, with_column_types=True)
        return rows, dict(columns)

    def get_rows(self, dashboard_name, title, *names, **variables):
        rows, columns = self.run(dashboard_name, title, **variables)
        return [tuple(row[list(columns).index(name)] for name in names) for row in rows]

    def get_value(self, dashboard_name, title, **variables):
        [(value,)], _ = self.run(dashboard_name, title, **variables)
        return value

    def sum_series(self, dashboard_name, title):
        """Of a time series, by series."""
        totals = {}
        for _, name, value in self.run(dashboard_name, title)[0]:
            totals[name] = totals.get(name, 0) + value
        return totals

    def list_firing_rules(self):
        def fires(measure, verdict):
            [(value,)] = self.client.execute(measure["model"]["rawSql"])
            return value > verdict["model"]["conditions"][0]["evaluator"]["params"][0]

        return {rule["uid"].removeprefix("turnwatch-") for rule in RULES if fires(*rule["data"])}


@pytest.fixture(scope="module")
def grafana(tmp_path_factory):
    with LocalServer(tmp_path_factory.mktemp("grafana")) as server:
        grafana = Grafana(server)
        run_day(grafana.database, time.time())
        yield grafana


@pytest.fixture
def empty_grafana(tmp_path):
    with LocalServer(tmp_path) as server:
        yield Grafana(server)


def approx_rows(*rows):
    return [approx(row, abs=1e-3) for row in rows]


@pytest.mark.parametrize(("dashboard_name", "panel"), PANELS)
def test_each_panel_gets_rows_in_a_shape_it_can_draw(grafana, dashboard_name, panel):
    rows, columns = grafana.run(dashboard_name, panel["title"], dialog="second")
    assert rows
    assert all(READABLE.fullmatch(kind) for kind in columns.values()), columns
    assert {
        override["matcher"]["options"] for override in panel["fieldConfig"]["overrides"]
    } <= set(columns)
    if panel["type"] in ("timeseries", "trend"):
        first, *others = columns.values()
        assert first.startswith("DateTime" if panel["type"] == "timeseries" else "UInt")
        assert not any("Nullable(String" in kind for kind in others)
        assert [row[0] for row in rows] == sorted(row[0] for row in rows)


def test_the_floor_ranks_as_the_api_does(grafana):
    names = "Dialog", "Risk", "Change", "Handoff", "Agent", "Claimed by", "Reason"
    rows = grafana.get_rows("floor", "Riskiest open dialogs", *names)
    assert rows == approx_rows(
        ("second", 0.95, 0.85, "waiting", None, "supervisor-1", "repeats the question"),
        ("first", 0.9, 0.8, "transferred", "billing-1", None, "repeats the question"),
        (SPECIAL_ID, 0.5, 0, "", None, None, ""),
        ("calmed", 0.2, -0.5, "", None, None, ""),
    )
    ranking = Queries(grafana.database, idle_seconds=900).list_open_dialogs(100)
    assert [dialog.dialog_id for dialog in ranking] == [row[0] for row in rows]


def test_the_floor_counts(grafana):
    titles = "Open dialogs", "Endangered", "Waiting for an agent", "Free capacity"
    assert [grafana.get_value("floor", title) for title in titles] == [4, 2, 1, 0]
    assert [grafana.get_value("floor", title, bot=SPECIAL_ID) for title in titles] == [1, 0, 0, 0]
    assert grafana.get_rows("floor", "Agents", "Agent", "Load") == [("billing-1", 1), ("away-1", 0)]
    assert grafana.get_rows("floor", "Alerts", "Kind") == [("delivery",), ("drift",)]
    assert grafana.get_rows("floor", "Bot", "bot") == [(SPECIAL_ID,), ("phone",), ("shop",)]


def test_dialog_detail(grafana):
    def rows(title, *names, dialog="rescued"):
        return grafana.get_rows("dialog", title, *names, dialog=dialog)

    assert rows("Episodes", "State", "Outcome", "Verdict") == [("closed", "solved", "right_call")]
    assert rows("Risk", "Turn", "Risk") == approx_rows(
        (0, 0.1), (1, 0.1), (2, 0.1), (3, 0.9), (4, 0.1)
    )
    assert rows("Transcript", "Who", "Text", "Handoff")[2:] == [
        ("bot", "Which order?", ""),
        ("user", "risk 0.9 billing", "requested"),
        ("agent", "I can help", ""),
    ]
    assert rows("Handoffs", "Turn", "Status", "Agent") == [(3, "transferred", "billing-1")]
    assert rows("The customer's side", "ASR confidence", dialog="shadowed") == [(None,), (0.4,)]
    assert rows("Episodes", "Satisfaction", dialog="shadowed") == [("unsatisfied",)]
    assert rows("Supervisors' actions", "Action", dialog="second") == [("claim",)]
    assert rows("Transcript", "Text", dialog=SPECIAL_ID) == [("risk 0.5 <b>odd",)]


def test_tool_calls(grafana):
    names = "Bot", "Tool", "Calls", "Failed calls", "95th percentile", "Latest error", "Dialog"
    assert grafana.get_rows("bots", "Tools", *names) == [
        ("shop", "track", 2, 0.5, 8, "timeout", "missed")
    ]
    assert grafana.get_rows("bots", "Tools", "Tool", bot="phone") == []
    assert grafana.sum_series("bots", "Failed tool calls") == {"shop": 0.5}
    assert grafana.get_rows("dialog", "Transcript", "Tools", dialog="missed") == [
        ("track (failed), track",),
        ("",),
    ]


def test_bot_quality(grafana):
    names = "Bot", "Version", "Dialogs", "Contained", "Flagged", "Transferred", "Labelled"
    assert grafana.get_rows(
        "bots", "Bots and versions", *names, "Solved", "Unsatisfied", "NPS"
    ) == [
        ("phone", None, 2, 1, 0.5, 0, 1, None, 1, None),
        ("shop", "v1", 2, 1, 0, 0, 2, 0.5, 0, 6),
        ("shop", "v2", 2, 0, 1, 1, 1, 1, None, None),
    ]
    names = "Bot", "Rate", "Failures", "Dialogs", "From (95%)"
    assert grafana.get_rows("bots", "Prompts where dialogs fail", "Prompt", *names) == approx_rows(
        ("Which order?", "shop", 1, 2, 2, 0.342)
    )
    assert grafana.get_rows("bots", "Tools that fail most", "Tool", *names) == approx_rows(
        ("track", "shop", 1, 1, 1, 0.207)
    )
    assert set(grafana.get_rows("bots", "Containment", "Contained", bot="phone")) == {(1,)}
    assert min(grafana.get_rows("bots", "Containment", "Contained", bot="shop")) < (1,)
    assert grafana.sum_series("bots", "Handoff requests") == {"risk": 5}
    assert grafana.run("bots", "Reasons for handoff")[0] == [("repeats the question", 5)]


def test_the_summary_is_that_of_insights(grafana):
    for seconds_ahead, period_name in [(0, "this"), (86_400, "before")]:
        now = time.time() + seconds_ahead
        report = build_report(grafana.database, build_period(now - 86_400, now))
        titles = [report.definitions[name].title for name in report.figures]
        expected = {
            row.bot_id: tuple(
                (one.previous if seconds_ahead else one).value for one in row.figures.values()
            )
            for row in report.bots
        }
        rows = grafana.get_rows(
            "bots", "Against the period before", "Bot", "Period", *titles, ago=-seconds_ahead
        )
        assert rows == [(bot, period_name, *expected[bot]) for bot in ("phone", "shop")]
        assert expected["shop"] == (4, 0.5, 0.5, 0, approx(2 / 3), 0.5, 1, 1)


def test_models_and_drift(grafana):
    assert grafana.get_rows("models", "Drift alerts", "Alert", "Dialog") == [
        ("Risk has risen", "rescued")
    ]
    assert grafana.run("models", "Models against outcomes")[0] == [("scripted", 6, 3, 0.5, 0, 1, 1)]
    assert grafana.run("models", "Calibration")[0] == approx_rows(
        (0.1, 0, 1), (0.3, 1, 1), (0.85, 1, 1)
    )
    learner = grafana.get_rows("models", "Online learners, by bot", "Frozen model", "Learner")
    assert learner == [(0.6, 0.4)]
    assert grafana.get_rows("models", "What is serving", "Model") == [
        ("as configured",),
        ("scripted",),
    ]
    assert grafana.sum_series("models", "Topics") == {"delivery": 2, "billing": 1, "unknown": 3}
    assert grafana.get_rows("models", "Peak risk", "model", "Peak risk")[-1:] == approx_rows(
        ("scripted", 0.6)
    )
    sent = grafana.get_rows(
        "models", "What customers send, to all bots", "Unknown words", "ASR confidence"
    )
    assert set(sent) == {(0.25, 0.4), (0.25, None)}


def test_pipeline_health(grafana):
    assert grafana.get_value("pipeline", "Failed deliveries") == 1
    assert grafana.get_value("pipeline", "Kill switch") == 0
    assert grafana.get_rows("pipeline", "Dead letters", "Reason", "Records") == [
        ("not valid JSON", 1)
    ]
    rates = [rate for (rate,) in grafana.get_rows("pipeline", "Turns a second", "Scored")]
    assert sum(rates) * 36 == approx(23)
    assert rates.count(0) > 90  # silence is drawn, not bridged
    assert max(grafana.get_rows("pipeline", "Arrival to storage", "95th percentile")) > (2900,)


@pytest.mark.parametrize("dashboard_name", ["bots", "models"])
def test_the_time_range_is_obeyed(grafana, dashboard_name):
    shown = {
        title
        for title in extract_queries(DASHBOARDS[dashboard_name])
        if grafana.run(dashboard_name, title, ago=7200)[0]
    }
    assert shown <= {"Drift alerts", "What is serving"}


def test_hostile_variables_stay_text(grafana):
    checked = 0
    for dashboard_name, dashboard in DASHBOARDS.items():
        for title in (title for title, sql in extract_queries(dashboard).items() if "${" in sql):
            nothing = grafana.run(dashboard_name, title, bot="nobody", dialog="nobody")
            assert nothing != grafana.run(dashboard_name, title, dialog="second")
            for value in HOSTILE:
                assert grafana.run(dashboard_name, title, bot=value, dialog=value) == nothing
            checked += 1
    assert checked > 15


@pytest.mark.parametrize("sql", ["DROP TABLE turns", "INSERT INTO controls SELECT 9, true"])
def test_the_reader_can_change_nothing(grafana, sql):
    with pytest.raises(ServerException, match=r"Not enough privileges|readonly"):
        grafana.client.execute(sql)


def test_an_empty_database_looks_silent_and_breaks_no_panel(empty_grafana):
    for dashboard_name, dashboard in DASHBOARDS.items():
        for title in extract_queries(dashboard):
            empty_grafana.run(dashboard_name, title, dialog="")
    assert empty_grafana.get_value("floor", "Last turn") == 3600
    assert empty_grafana.list_firing_rules() == {"silence"}


def test_rules_fire_and_resolve(empty_grafana):
    simulator = TrafficSimulator(empty_grafana.database, time.time() - 2)
    simulator.send_turns("prompt", "user: hello")
    simulator.store()
    assert empty_grafana.list_firing_rules() == set()

    simulator = TrafficSimulator(empty_grafana.database, time.time() - 100)
    simulator.send_turns("backlog", "user: hello", "bot: hello", "user: hello?")
    simulator.store()
    assert empty_grafana.list_firing_rules() == {"lag"}
    assert empty_grafana.get_value("pipeline", "Lag") == approx(100, abs=20)

    drift = Alert(alert_id="a", kind="drift", title="", detail="", since=time.time())
    Writer(empty_grafana.database).write([drift])
    assert empty_grafana.list_firing_rules() == {"lag", "drift"}
    drift.state, drift.revision = "resolved", 1
    Writer(empty_grafana.database).write([drift])
    assert empty_grafana.list_firing_rules() == {"lag"}
