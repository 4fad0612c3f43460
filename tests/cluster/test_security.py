"""SASL and TLS, on the real broker."""

import base64
import json
import time

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ScramMechanism, UserScramCredentialUpsertion

from tests.support.pipeline import make_user_turn
from tests.support.server import run_turnwatch
from turnwatch_core.settings import Settings
from turnwatch_streams.runtime.cluster.client import build_client_options

PASSWORD = "password-for-tests-only"


@pytest.fixture(scope="module")
def secure_settings(broker):
    admin = KafkaAdminClient(bootstrap_servers=broker.address)
    account = UserScramCredentialUpsertion("turnwatch", ScramMechanism.SCRAM_SHA_512, PASSWORD)
    admin.alter_user_scram_credentials([account])
    admin.close()
    return {
        "kafka": broker.secure_address,
        "cluster__ca_file": broker.ca_file,
        "cluster__sasl_username": "turnwatch",
        "cluster__sasl_password": PASSWORD,
    }


def build_token_settings(*command):
    return {
        "cluster__sasl_username": "",
        "cluster__sasl_password": "",
        "cluster__sasl_token_command": json.dumps(command),
    }


def make_unsigned_token():
    parts = {"alg": "none"}, {"sub": "turnwatch", "iat": time.time(), "exp": time.time() + 3600}
    encoded = (base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in parts)
    return "".join(f"{part.rstrip('=')}." for part in encoded)


@pytest.mark.parametrize("mechanism", ["SCRAM", "OAUTHBEARER"])
def test_every_process_works_through_sasl_and_tls(
    new_cluster, tmp_path, secure_settings, mechanism
):
    if mechanism == "OAUTHBEARER":
        secure_settings = secure_settings | build_token_settings("echo", make_unsigned_token())
    config = "route_deadline_seconds = 20"
    with new_cluster(
        tmp_path, config, module="tests.support.scripted", **secure_settings
    ) as cluster:
        assert cluster.http.post("/v1/route", json=make_user_turn("risk 0.4")).json()["risk"] == 0.4
        assert cluster.wait_for_dialog("d")["risk"] == 0.4


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"cluster__sasl_password": f"not-{PASSWORD}"}, "Authentication"),
        ({"cluster__ca_file": ""}, "certificate"),
        (build_token_settings("false"), "`cluster.sasl_token_command` gave no token"),
    ],
)
def test_a_wrong_password_or_unknown_certificate_is_refused(
    tmp_path, secure_settings, change, cause
):
    done = run_turnwatch("worker", "--port", 0, cwd=tmp_path, **secure_settings | change)
    assert done.returncode == 1
    assert cause in done.stderr.splitlines()[-1]
    assert PASSWORD not in done.stderr


def test_a_password_is_sent_without_tls_only_on_request():
    def get_protocol(**cluster):
        login = {"sasl_username": "turnwatch", "sasl_password": PASSWORD}
        return build_client_options(Settings(kafka="k:9092", cluster=login | cluster))[
            "security_protocol"
        ]

    assert (get_protocol(), get_protocol(tls=False)) == ("SASL_SSL", "SASL_PLAINTEXT")
