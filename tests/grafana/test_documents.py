import json
from itertools import combinations

import pytest
import yaml

from tests.support.server import run_turnwatch
from turnwatch_dashboards.grafana.documents import PROVISIONING, Documents

REGENERATE = "run `turnwatch grafana write dashboards/turnwatch_dashboards/grafana/provisioning`"


def read_files(directory, pattern="*/*"):
    return {str(path.relative_to(directory)): path.read_text() for path in directory.glob(pattern)}


def test_the_committed_json_is_current():
    assert read_files(PROVISIONING, "*/*.json") == Documents().render_files(), REGENERATE


@pytest.mark.parametrize(
    "dashboard", Documents().build_dashboards(), ids=lambda dashboard: dashboard["uid"]
)
def test_panels_tile_the_grid_and_name_the_provisioned_data_source(dashboard):
    [source] = yaml.safe_load(read_files(PROVISIONING)["datasources/turnwatch.yaml"])["datasources"]
    areas = []
    for panel in dashboard["panels"]:
        assert panel["datasource"] == {"type": source["type"], "uid": source["uid"]}
        x, y, w, h = (panel["gridPos"][key] for key in "xywh")
        areas.append({(x + dx, y + dy) for dx in range(w) for dy in range(h)})
    assert not any(one & other for one, other in combinations(areas, 2))
    cells = set().union(*areas)
    assert cells == {(x, y) for x in range(24) for y in range(len(cells) // 24)}


def test_write_gives_a_whole_directory_that_links_to_the_given_console(tmp_path):
    console = "https://example.com/turnwatch/"
    result = run_turnwatch("grafana", "write", "out", "--console-url", console, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    written = read_files(tmp_path / "out")
    assert written.keys() == read_files(PROVISIONING).keys()
    floor = json.dumps(json.loads(written["dashboards/turnwatch-floor.json"]))
    assert console + "#dialog=${__data.fields.Dialog:percentencode}" in floor
    assert "127.0.0.1" not in "".join(written.values())


@pytest.mark.parametrize("url", ["example.com", "javascript:alert(1)", 'http://a/"', "http://a/#t"])
def test_a_console_address_must_be_plain(tmp_path, url):
    result = run_turnwatch("grafana", "write", "out", "--console-url", url, cwd=tmp_path)
    assert (result.returncode, "console's address" in result.stderr) == (2, True)
    assert not (tmp_path / "out").exists()
