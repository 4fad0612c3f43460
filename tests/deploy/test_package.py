import tomllib


def test_an_install_without_constraints_takes_no_untested_major_version(pytestconfig):
    project = tomllib.loads((pytestconfig.rootpath / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    requirements = project["dependencies"] + extras["grafana"] + extras["torch"]
    requirements += [name for name in extras["transformers"] if name != "turnwatch[torch]"]
    assert [
        requirement
        for requirement in requirements
        if "<" not in requirement and "==" not in requirement
    ] == []
