"""docker-compose.yml as Compose's own client reads it. No container is started."""

import json
import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from tests.support.server import run_turnwatch

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    """Runs `compose config` with exactly these variables."""
    for command in (["docker", "compose"], ["docker-compose"]):
        if shutil.which(command[0]) and not run(*command, "version").returncode:
            break
    else:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Docker Compose is not installed")
    env_file = tmp_path_factory.mktemp("compose") / "env"

    def config(variables):
        env_file.write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
        return run(*command, "--env-file", env_file, "config", "--format", "json")

    return config


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    directory = tmp_path_factory.mktemp("secrets")
    run(ROOT / "deploy/make-env.sh", cwd=directory).check_returncode()
    return dict(line.split("=") for line in (directory / ".env").read_text().splitlines())


@pytest.fixture(scope="module")
def services(config, secrets):
    result = config(secrets | {"COMPOSE_PROFILES": "gpu"})
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


def run(*command, cwd=ROOT):
    minimal_environment = {
        name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ
    }
    return subprocess.run(command, cwd=cwd, env=minimal_environment, capture_output=True, text=True)


def test_no_secret_has_a_default(config, secrets):
    assert len(set(secrets.values())) == len(secrets) == 6
    for name in secrets:
        result = config(secrets | {name: ""})
        assert result.returncode and name in result.stderr and "make-env.sh" in result.stderr


def test_secrets_are_private_and_never_overwritten(tmp_path):
    run(ROOT / "deploy/make-env.sh", cwd=tmp_path)
    first = (tmp_path / ".env").read_text()
    assert run(ROOT / "deploy/make-env.sh", cwd=tmp_path).returncode == 1
    assert (tmp_path / ".env").read_text() == first
    assert (tmp_path / ".env").stat().st_mode & 0o777 == 0o600


def test_only_those_that_write_hold_the_writers_password(services, secrets):
    password = secrets["CLICKHOUSE_WRITER_PASSWORD"]
    holders = {name for name, service in services.items() if password in json.dumps(service)}
    assert holders == {"gateway", "sink", "clickhouse"}


def test_services_are_pinned_checked_and_on_loopback(services):
    for service in services.values():
        assert "build" in service or re.search(r":\d+\.\d+\.\d+", service["image"])
        assert service["healthcheck"]["test"] and service["restart"] == "unless-stopped"
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        mounts = service.get("volumes", [])
        assert "build" in service or any(mount["type"] == "volume" for mount in mounts)
        assert all(Path(mount["source"]).exists() for mount in mounts if mount["type"] == "bind")


@pytest.mark.parametrize("name", ["gateway", "worker", "sink"])
def test_turnwatch_accepts_its_commands_and_variables(services, parse_container_settings, name):
    settings = parse_container_settings(services[name]["command"], services[name]["environment"])
    assert f"://{settings.kafka}" in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]


def test_a_worker_can_fetch_and_unpack_a_promoted_model(
    services, secrets, parse_container_settings, workdir
):
    worker = services["worker"]
    settings = parse_container_settings(worker["command"], worker["environment"])
    login = f"//worker:{secrets['CLICKHOUSE_WORKER_PASSWORD']}@clickhouse:"
    assert login in settings.clickhouse.get_secret_value()
    writable = [mount["target"] for mount in worker["volumes"] if not mount.get("read_only")]
    assert any((workdir / settings.data_dir).is_relative_to(path) for path in writable)


def test_kafka_is_published_only_on_request(config, secrets, services):
    assert "ports" not in services["kafka"]
    result = config(secrets | {"COMPOSE_FILE": "docker-compose.yml:deploy/kafka-port.yml"})
    kafka = json.loads(result.stdout)["services"]["kafka"]
    [port] = kafka["ports"]
    advertised = kafka["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert f"://{port['host_ip']}:{port['published']}" in advertised


def test_the_gpu_is_optional_and_shares_the_workers_token(
    config, secrets, services, parse_container_settings
):
    parse_container_settings(services["infer"]["command"], services["infer"]["environment"])
    assert "infer" not in json.loads(config(secrets).stdout)["services"]
    infer, worker = (services[name]["environment"] for name in ("infer", "worker"))
    assert infer["TURNWATCH_API_TOKEN"] == worker["TURNWATCH_API_TOKEN"]
    assert not worker["TURNWATCH_INFER"]


def test_configuration_files_get_the_variables_they_read(services):
    for name, pattern, reference in (
        ("grafana", "dashboards/*/grafana/provisioning/*/*.yaml", r"\$(\w+)"),
        ("clickhouse", "deploy/clickhouse/*.xml", r'from_env="(\w+)"'),
    ):
        read = {
            variable
            for path in ROOT.glob(pattern)
            for variable in re.findall(reference, path.read_text())
        }
        assert read and read <= services[name]["environment"].keys()


def test_the_image_gets_every_package_and_runs_without_root():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    included = set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    assert {package.split("/")[0] for package in packages} | {
        project["project"]["readme"]
    } <= included
    assert all((ROOT / path).exists() for path in included)
    last_stage = (ROOT / "deploy/Dockerfile").read_text().rpartition("FROM ")[2]
    assert re.search(r"^USER [1-9]\d*$", last_stage, re.MULTILINE)


def test_the_gpu_service_exits_without_a_gpu(services, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    result = run_turnwatch("infer", "--require-gpu", "--port", 0)
    assert "--require-gpu" in services["infer"]["command"]
    assert (result.returncode, "no usable GPU" in result.stderr) == (1, True)
