from pathlib import Path

import kubernetes_validate
import pytest
import yaml

DEPLOY = Path(__file__).parents[2] / "deploy"
KUSTOMIZATION = yaml.safe_load((DEPLOY / "kustomization.yaml").read_text())
RESOURCES = [
    resource
    for name in KUSTOMIZATION["resources"]
    for resource in yaml.safe_load_all((DEPLOY / name).read_text())
]
PODS = [resource["spec"]["template"] for resource in RESOURCES if resource["kind"] == "Deployment"]


@pytest.mark.parametrize(
    "resource", RESOURCES, ids=lambda resource: f"{resource['kind']} {resource['metadata']['name']}"
)
def test_resources_fit_the_schema_and_select_one_kind_of_pod(resource):
    kubernetes_validate.validate(resource, "1.34", strict=True)
    selector = resource["spec"]["selector"]
    assert [pod["metadata"]["labels"] for pod in PODS].count(
        selector.get("matchLabels", selector)
    ) == 1


def test_the_schema_check_finds_a_misspelt_key():
    misspelt = RESOURCES[0] | {"spec": RESOURCES[0]["spec"] | {"replica": 1}}
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(misspelt, "1.34", strict=True)


@pytest.mark.parametrize("pod", PODS, ids=lambda pod: pod["spec"]["containers"][0]["name"])
def test_turnwatch_accepts_its_commands_and_variables(pod, parse_container_settings):
    generated = {generator["name"]: generator for generator in KUSTOMIZATION["configMapGenerator"]}
    [container] = pod["spec"]["containers"]
    literals = generated[container["envFrom"][0]["configMapRef"]["name"]]["literals"]
    environment = dict(literal.split("=") for literal in literals)
    assert parse_container_settings(container["args"], environment).kafka
    [file] = generated[pod["spec"]["volumes"][0]["configMap"]["name"]]["files"]
    assert environment["TURNWATCH_CONFIG"] == f"{container['volumeMounts'][0]['mountPath']}/{file}"
    assert pod["spec"]["enableServiceLinks"] is False


def test_a_worker_can_fetch_and_unpack_a_promoted_model(parse_container_settings, workdir):
    [pod] = [pod["spec"] for pod in PODS if pod["spec"]["containers"][0]["name"] == "worker"]
    [worker] = pod["containers"]
    assert {"secretRef": {"name": "turnwatch-clickhouse-worker"}} in worker["envFrom"]
    empty_dirs = {volume["name"] for volume in pod["volumes"] if "emptyDir" in volume}
    writable = [
        mount["mountPath"] for mount in worker["volumeMounts"] if mount["name"] in empty_dirs
    ]
    data_dir = workdir / parse_container_settings(worker["args"], {}).data_dir
    assert any(data_dir.is_relative_to(path) for path in writable)
