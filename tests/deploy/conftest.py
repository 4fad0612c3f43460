import re
from pathlib import Path

import pytest
import typer.main

from turnwatch.cli import app
from turnwatch_core.settings import Settings, load_settings


@pytest.fixture
def parse_container_settings(monkeypatch, pytestconfig):
    """Checks a container's arguments and variables against the real CLI and settings."""

    def check(arguments, environment):
        name, *options = arguments
        typer.main.get_command(app).commands[name].make_context(name, options)
        shipped = {"TURNWATCH_CONFIG": str(Path(pytestconfig.rootpath, "deploy/turnwatch.toml"))}
        with monkeypatch.context() as patch:
            for variable, value in (environment | shipped).items():
                patch.setenv(variable, value)
            settings = load_settings()
        for variable in {
            variable for variable in environment if environment[variable]
        } - shipped.keys():
            assert variable.removeprefix("TURNWATCH_").lower() in Settings.model_fields
        return settings

    return check


@pytest.fixture
def workdir(pytestconfig):
    """The directory in which the image starts, and so where a relative `data_dir` lies."""
    dockerfile = Path(pytestconfig.rootpath, "deploy/Dockerfile").read_text()
    return Path(re.findall(r"^WORKDIR (.+)", dockerfile, re.MULTILINE)[-1])
