import pytest
from click.testing import CliRunner

from tests.notify.stage import firing
from tracker.cli.main import main
from tracker.notify.routes_file import load_routing

ROUTES = """\
receivers:
  pager: {alertmanager: ["http://127.0.0.1:1", "http://127.0.0.1:2"]}
  money: {webhook: "${MONEY_URL}", headers: {Authorization: "Bearer ${MONEY_KEY}"}}
  log: {webhook: "http://127.0.0.1:3"}
  rest: {webhook: "http://127.0.0.1:4"}
routes:
  - {to: pager, severity: page}
  - {to: log, severity: info, type: [anomaly], pipeline: "raw_*"}
  - {to: money, owner: [finance, billing], labels: {tier: 1}, stop: true}
  - to: rest
"""


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("MONEY_URL", "http://127.0.0.1:5/s3cret")
    monkeypatch.setenv("MONEY_KEY", "s3cret")
    path = tmp_path / "routes.yaml"
    path.write_text(ROUTES)
    return path


@pytest.mark.parametrize(
    ("alert", "targets"),
    [
        (firing(), ["pager", "pager#2", "rest"]),
        (firing(severity="ticket", owner="billing", labels={"tier": "1"}), ["money"]),
        (firing(severity="ticket", owner="billing", labels={"tier": "2"}), ["rest"]),
        (firing(severity="ticket", owner="growth", labels={"tier": "1"}), ["rest"]),
        (firing("raw_orders", severity="info", type="anomaly"), ["log"]),
        (firing("raw_orders", severity="info", type="at_risk"), []),
        (firing("orders", severity="info", type="anomaly"), []),
    ],
)
def test_every_matching_route_applies_until_one_says_stop(file, alert, targets):
    assert load_routing(file).targets_of(alert) == targets


def test_secrets_come_from_the_environment_and_stay_out_of_reprs(file):
    routing = load_routing(file)
    assert routing.targets[2].headers == {"Authorization": "Bearer s3cret"}
    assert "s3cret" not in repr(routing)


def test_a_password_may_hold_any_character(file, monkeypatch):
    monkeypatch.setenv("PASSWORD", "a@b/c")
    file.write_text("receivers:\n  mail:\n    apprise: mailtos://me:${PASSWORD}@mail.example\n")
    assert load_routing(file).targets[0].url == "mailtos://me:a%40b%2Fc@mail.example"


def test_without_routes_every_receiver_gets_pages_and_tickets(file):
    file.write_text(ROUTES.partition("routes:")[0])
    routing = load_routing(file)
    assert len(routing.targets_of(firing(severity="ticket"))) == 5
    assert routing.targets_of(firing(severity="info")) == []


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("severity: page", "severty: page", ":7: unknown key 'severty'; did you mean 'severity'?"),
        ("severity: page", "severity: pge", ":7: severity: 'pge' is not valid; did you mean 'page'?"),
        ("severity: page", "severity: null", ":7: severity: give at least one value"),
        ("severity: info, ", "", ":8: type: these alerts are `info`"),
        ("to: rest", "to: reste", ":10: to: there is no such receiver; did you mean 'rest'?"),
        ("[finance, billing]", "[]", ":9: owner: give at least one value"),
        ("MONEY_KEY", "ABSENT_KEY", ":3: Authorization: the environment variable ABSENT_KEY is not set"),
        ("MONEY_KEY", "MONEY_KEY:-s3cret", ":3: Authorization: write a variable as ${NAME}"),
        ("http://127.0.0.1:3", "127.0.0.1/s3cret", ":4: webhook: the address must look like http://HOST"),
        ('webhook: "http://127.0.0.1:3', 'apprise: "slak://s3cret', ":4: apprise: the address must be one"),
        ('{webhook: "http://127.0.0.1:3"}', "http://127.0.0.1/s3cret", ":4: log: expected keys and values"),
        ('{webhook: "http://127.0.0.1:3"}', "{}", ":4: log: set exactly one of"),
    ],
)
def test_a_mistake_is_named_by_file_line_and_key_and_shows_no_secret(file, old, new, message):
    file.write_text(ROUTES.replace(old, new))
    result = CliRunner().invoke(main, ["notify", "--check", "--routes", str(file)])
    assert result.exit_code == 2
    assert f"{file}{message}" in result.output
    assert "s3cret" not in result.output


def test_a_notifier_with_nowhere_to_deliver_does_not_start():
    result = CliRunner().invoke(main, ["notify", "--url", "http://127.0.0.1:1"])
    assert (result.exit_code, "give --routes" in result.output) == (2, True)
