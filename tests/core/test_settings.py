import pytest

from turnwatch_core.errors import InputError
from turnwatch_core.settings import load_settings


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "turnwatch.toml"


def test_options_override_variables_which_override_the_file(config, monkeypatch):
    config.write_text('port = 1\nhost = "a"\n[policy]\nmode = "live"\nrisk_threshold = 0.1')
    monkeypatch.setenv("TURNWATCH_PORT", "2")
    monkeypatch.setenv("TURNWATCH_POLICY__RISK_THRESHOLD", "0.2")
    settings = load_settings(host="b", port=None)
    assert (settings.host, settings.port) == ("b", 2)
    assert (settings.policy.mode, settings.policy.risk_threshold) == ("live", 0.2)


def test_the_wait_limit_is_one_number_or_a_table_by_channel(config, monkeypatch):
    config.write_text("routing.max_wait_seconds.ivr = 300")
    assert load_settings().routing.max_wait_seconds == {"chat": 14_400, "ivr": 300}
    config.unlink()
    monkeypatch.setenv("TURNWATCH_ROUTING__MAX_WAIT_SECONDS", "60")
    assert load_settings().routing.max_wait_seconds == {"chat": 60, "ivr": 60}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("routing.max_wait_seconds = 0", "routing.max_wait_seconds"),
        ("[policy]\nrisk_treshold = 0.5", "policy.risk_treshold"),
        ("prot = 1", "prot"),
        ("port = x", "turnwatch.toml.*line 1"),
        ('[tokens.a]\nrole = "viewer"\ntoken = "hunter2"', "tokens.a.token"),
    ],
)
def test_a_mistake_is_named_and_secrets_are_not(config, text, cause):
    config.write_text(text)
    with pytest.raises(InputError, match=cause) as raised:
        load_settings()
    assert "hunter2" not in str(raised.value)
