"""Valid and invalid requests, which Schemathesis makes from the OpenAPI document.

They are sent with httpx: Schemathesis's own transport fails on the fork of urllib3 that
grafana-client installs.
"""

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode

from tests.support.pipeline import make_user_turn
from tests.support.platforms import CHATWOOT_CONFIG
from tests.support.server import Server

# One waits for a checkpoint each time; for the other's zip body there is no generator.
EXCLUDED_OPERATIONS = ("POST /v1/erasures", "POST /v1/models")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("fuzzing"), CHATWOOT_CONFIG)
    server.module = "tests.support.scripted"
    with server:
        yield server


def collect_statuses(server, operation):
    statuses = set()
    takes_input = operation.body or operation.query or operation.path_parameters
    cases = operation.as_strategy()
    if takes_input:
        cases |= operation.as_strategy(generation_mode=GenerationMode.NEGATIVE)

    @settings(max_examples=25, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
    @given(cases)
    def call(case):
        request = requests.Request(**case.as_transport_kwargs(base_url=server.url)).prepare()
        response = server.http.request(request.method, request.url, content=request.body)
        assert response.status_code < 500, (request.url, request.body, response.text)
        statuses.add(response.status_code)

    call()
    return statuses


def test_no_request_gets_a_server_error(server):
    schema = schemathesis.openapi.from_dict(server.get("/openapi.json"))
    operations = [result.ok() for result in schema.get_all_operations()]
    statuses = {
        operation.label: collect_statuses(server, operation)
        for operation in operations
        if operation.label not in EXCLUDED_OPERATIONS
    }
    assert statuses["POST /v1/events"] == {202, 422}

    server.send(make_user_turn(dialog_id="afterwards"))
    assert server.wait_for_dialog("afterwards")["turns"][0]["risk"] is not None
    assert "Traceback" not in server.log.read_text()
