"""What can be checked without a Docker engine."""

import json
import re
import subprocess
import tomllib

import click
import pytest
import yaml

from tests.support.processes import ROOT
from tests.support.prometheus import promtool
from tests.support.servers import program
from tracker.cli.main import main
from tracker.notify.routes_file import load_routing

DEPLOY = ROOT / "deploy"
COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
SERVICES = COMPOSE["services"]
OURS = [name for name, service in SERVICES.items() if "build" in service]


def mounts(service):
    return [volume.split(":") for volume in service.get("volumes", [])]


def on_host(text, service):
    for source, target, *_ in mounts(service):
        if source.startswith("./"):
            text = text.replace(target, str(ROOT / source))
    return text


def test_ports_are_published_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert ports and all(port.startswith("127.0.0.1:") for port in ports)


def test_every_mount_is_a_declared_volume_or_a_read_only_file_that_exists():
    for service in SERVICES.values():
        for source, _, *mode in mounts(service):
            assert source in COMPOSE["volumes"] or ((ROOT / source).exists() and mode == ["ro"]), source


@pytest.mark.parametrize("name", OURS)
def test_each_command_is_one_that_freshness_accepts(name):
    command, *options = [on_host(word, SERVICES[name]) for word in SERVICES[name]["command"]]
    parsed = main.get_command(click.Context(main), command).make_context(command, options)
    assert "kafka:9092" in parsed.params.values()


def test_the_services_find_each_other():
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    for job in config["scrape_configs"]:
        host, port = job["static_configs"][0]["targets"][0].split(":")
        assert any(word.endswith(f"listen=0.0.0.0:{port}") for word in SERVICES[host]["command"])
    jobs = set(re.findall(r'job="(.+?)"', (DEPLOY / "prometheus/rules.yml").read_text()))
    assert jobs == {job["job_name"] for job in config["scrape_configs"]}
    (manager,) = config["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"]
    assert manager.split(":")[0] in SERVICES
    assert [each.url for each in load_routing(DEPLOY / "notify/routes.yaml").targets] == [f"http://{manager}"]


def test_the_image_is_built_from_files_and_extras_that_exist_and_does_not_run_as_root():
    dockerfile = (ROOT / "Dockerfile").read_text()
    sent = re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    copied = " ".join(re.findall(r"^COPY (?!--from)(.+) \S+$", dockerfile, re.MULTILINE)).split()
    assert sorted(copied) == sorted(sent) and all((ROOT / name).exists() for name in copied)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["readme"] in copied
    assert set(re.search(r"EXTRAS=(\S+)", dockerfile)[1].split(",")) <= set(project["optional-dependencies"])
    assert int(re.findall(r"^USER (\S+)", dockerfile, re.MULTILINE)[-1]) > 0


def test_prometheus_accepts_its_configuration_and_the_rules_pass_their_tests():
    promtool("check", "config", DEPLOY / "prometheus/prometheus.yml")
    promtool("test", "rules", DEPLOY / "prometheus/rules.test.yml")


def test_every_rule_has_a_test_and_none_pages_for_a_breach():
    groups = yaml.safe_load((DEPLOY / "prometheus/rules.yml").read_text())["groups"]
    rules = [rule for group in groups for rule in group["rules"]]
    tested = re.findall(r"alertname: (\w+)", (DEPLOY / "prometheus/rules.test.yml").read_text())
    assert {rule["alert"] for rule in rules} == set(tested)
    assert not any(re.search("in_breach|data_age", rule["expr"]) for rule in rules)


@pytest.mark.parametrize(("severity", "receiver"), [("page", "pager"), ("ticket", "tickets")])
def test_alertmanager_routes_by_severity(severity, receiver):
    config = f"--config.file={DEPLOY / 'alertmanager/alertmanager.yml'}"
    command = [program("amtool"), "config", "routes", "test", config, f"severity={severity}"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip() == receiver


def test_every_dashboard_query_is_valid_promql(tmp_path):
    grafana = SERVICES["grafana"]
    home = on_host(grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"], grafana)
    with open(home) as file:
        panels = json.load(file)["panels"]
    queries = [re.sub(r"\$__\w+", "5m", target["expr"]) for panel in panels for target in panel["targets"]]
    rules = [{"record": f"query{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "queries.yml").write_text(json.dumps({"groups": [{"name": "dashboard", "rules": rules}]}))
    assert rules
    promtool("check", "rules", tmp_path / "queries.yml")
