"""Every command that talks to Kafka, against a broker that demands TLS, a certificate or a password."""

import json
import signal
import sqlite3
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
import trustme
from cryptography.hazmat.primitives import serialization

from chaos.kafka import Kafka
from dev.broker import Broker, free_port
from tests.support.processes import Process, Tracker, freshness, now_ms, wait_for

PASSWORD = "correct-horse-battery"
WRONG_PASSWORD = "wrong-donkey-staple"
PASSWORDS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]
WAYS = ["tls", "mutual tls", *PASSWORDS, "password without tls"]


class Secured:
    def __init__(self, folder):
        self.folder = folder
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        trustme.CA().cert_pem.write_to_path(folder / "other-ca.pem")
        client = authority.issue_cert("tracker.example")
        client.cert_chain_pems[0].write_to_path(folder / "client.pem")
        client.private_key_pem.write_to_path(folder / "client.key")
        server = authority.issue_cert("127.0.0.1")
        # Kafka reads no other form of key than PKCS #8.
        key = serialization.load_pem_private_key(server.private_key_pem.bytes(), None).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        (folder / "server.pem").write_bytes(key + server.cert_chain_pems[0].bytes())
        protocols = {"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL", "BARE": "SASL_PLAINTEXT"}
        self.ports = {name: free_port() for name in protocols}
        plain = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_ada="{PASSWORD}";'
        scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        settings = {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": folder / "server.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": folder / "ca.pem",
            "listener.name.mutual.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": ",".join(PASSWORDS),
        }
        for listener in ("sasl", "bare"):
            for mechanism, module in zip(PASSWORDS, (plain, scram, scram), strict=True):
                settings[f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config"] = module
        users = [f"--add-scram={each}=[name=ada,password={PASSWORD}]" for each in PASSWORDS[1:]]
        listeners = {name: (protocol, self.ports[name]) for name, protocol in protocols.items()}
        self.broker = Broker(folder / "kafka", settings=settings, listeners=listeners, format_args=users)

    def env(self, way, app_id, **changes):
        user = {"sasl_username": "ada", "sasl_password": PASSWORD}
        trust = {"tls_ca": self.folder / "ca.pem"}
        certificate = {"tls_cert": self.folder / "client.pem", "tls_key": self.folder / "client.key"}
        listener, options = {
            "tls": ("TLS", trust),
            "mutual tls": ("MUTUAL", trust | certificate),
            "password without tls": ("BARE", user | {"sasl_plaintext": "true"}),
        }.get(way, ("SASL", trust | user | {"sasl_mechanism": way}))
        options |= {"broker": f"127.0.0.1:{self.ports[listener]}", "app_id": app_id, "log_level": "debug"}
        chosen = (options | changes).items()
        return {f"FRESHNESS_{name.upper()}": str(value) for name, value in chosen if value is not None}


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    secured = Secured(tmp_path_factory.mktemp("secured"))
    with secured.broker:
        yield secured


@pytest.fixture
def contracts(tmp_path):
    path = tmp_path / "contracts.yaml"
    path.write_text("pipelines: {orders: {service_levels: {freshness: 1h}}}")
    return path


def runs(count=1, rows=0):
    times = [now_ms() - 3_600_000 * age for age in reversed(range(count))]
    fields = {"pipeline": "orders", "status": "success", "rows_written": rows}
    return [fields | {"run_id": f"r{at}", "completed_ms": at, "max_event_time_ms": at} for at in times]


def succeeds(*args, env, stdin=None):
    done = freshness(*args, env=env, stdin=stdin)
    assert done.returncode == 0, done.stderr
    assert PASSWORD not in done.stdout + done.stderr
    return done.stdout


def values_on(secured, topic):
    return [record.value for record in Kafka(secured.broker.address).committed(topic)]


@pytest.mark.parametrize("way", WAYS)
def test_a_worker_takes_an_event_and_writes_its_alert(secured, way, app_id, contracts, tmp_path):
    env = secured.env(way, app_id)
    with Tracker(tmp_path, contracts, "--shards", 1, env=env) as worker:
        worker.post(runs())
        wait_for(lambda: worker.alerts(type="silent_success"))
        assert worker.stop(signal.SIGTERM) == 0
    assert PASSWORD not in worker.log
    assert [each["type"] for each in json.loads(succeeds("alerts", "--format", "json", env=env))] == [
        "silent_success"
    ]


def test_topics_send_replay_and_suggest_work_over_one_way_each(secured, app_id, contracts):
    assert f"{app_id}.changelog" in succeeds("topics", "create", env=secured.env("SCRAM-SHA-512", app_id))
    lines = "\n".join(map(json.dumps, runs(200, rows=5)))
    succeeds("send", "-", stdin=lines, env=secured.env("mutual tls", app_id))
    assert "orders" in succeeds("replay", "--contracts", contracts, env=secured.env("PLAIN", app_id))
    assert "orders" in succeeds("suggest", env=secured.env("SCRAM-SHA-256", app_id))


def test_the_demo_publishes(secured, app_id):
    succeeds("demo", "--duration", 1, env=secured.env("SCRAM-SHA-256", app_id))
    assert values_on(secured, f"{app_id}.runs")


def test_a_probe_publishes_what_it_saw(secured, app_id, tmp_path):
    with sqlite3.connect(tmp_path / "shop.db") as database:
        database.executescript(
            "create table orders (at text); insert into orders values ('2026-01-01 10:00')"
        )
    contracts = tmp_path / "contracts.yaml"
    probe = {"sql": {"url": f"sqlite:///{tmp_path}/shop.db", "table": "orders"}}
    levels = {"freshness": {"threshold": "1h", "field": "at"}}
    contracts.write_text(json.dumps({"pipelines": {"orders": {"service_levels": levels, "probe": probe}}}))
    options = ["--once", "--contracts", contracts, "--state-dir", tmp_path / "state"]
    succeeds("topics", "create", env=secured.env("tls", app_id))
    succeeds("probe", *options, env=secured.env("mutual tls", app_id))
    assert json.loads(values_on(secured, f"{app_id}.runs")[0])["max_event_time_ms"] == 1767261600000


def test_the_notifier_delivers(secured, app_id, contracts, tmp_path):
    env = secured.env("SCRAM-SHA-512", app_id)
    with Tracker(tmp_path, contracts, "--shards", 1, env=env) as worker, webhook() as (url, bodies):
        worker.post(runs())
        options = ["--webhook", url, "--state-dir", tmp_path / "state"]
        with Process(tmp_path / "notify", "notify", *options, env=env) as notifier:
            assert b"silent_success" in wait_for(lambda: bodies)[0]
    assert PASSWORD not in notifier.log


def test_the_notifier_says_why_it_cannot_read_and_keeps_trying(secured, app_id, tmp_path):
    env = secured.env("PLAIN", app_id, sasl_password=WRONG_PASSWORD)
    with webhook() as (url, _):
        options = ["--webhook", url, "--state-dir", tmp_path / "state"]
        with Process(tmp_path, "notify", *options, env=env) as notifier:
            wait_for(lambda: "Authentication" in notifier.log, 20)
            assert notifier.process.poll() is None
    assert WRONG_PASSWORD not in notifier.log


@contextmanager
def webhook():
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", bodies
        server.shutdown()


@pytest.mark.parametrize(
    ("command", "way", "mistake", "cause"),
    [
        ("run", "PLAIN", {"sasl_password": WRONG_PASSWORD}, "Authentication"),
        ("topics", "SCRAM-SHA-256", {"sasl_password": WRONG_PASSWORD}, "Authentication"),
        ("alerts", "SCRAM-SHA-512", {"sasl_username": "nobody"}, "Authentication"),
        ("send", "tls", {"tls_ca": "other-ca.pem"}, "certificate verify failed"),
        ("replay", "mutual tls", {"tls_cert": None, "tls_key": None}, "TLS"),
        ("topics", "tls", {"tls_ca": None}, "TLS"),
        ("topics", "PLAIN", {"sasl_username": None}, "SASL"),
        ("topics", "PLAIN", {"sasl_password": None}, "needs a password"),
    ],
)
def test_a_mistake_is_named_at_once_and_without_the_password(
    secured, app_id, contracts, tmp_path, monkeypatch, command, way, mistake, cause
):
    monkeypatch.chdir(secured.folder)
    options = {
        "run": ["--contracts", contracts, "--data-dir", tmp_path, "--listen", f"127.0.0.1:{free_port()}"],
        "topics": ["check"],
        "send": ["-"],
        "replay": ["--contracts", contracts],
    }.get(command, [])
    began = time.monotonic()
    done = freshness(command, *options, stdin=json.dumps(runs()), env=secured.env(way, app_id, **mistake))
    # Less than any of the clients' timeouts.
    assert time.monotonic() - began < 10
    assert done.returncode == 2
    assert cause in done.stderr
    assert not any(text in done.stderr for text in (PASSWORD, WRONG_PASSWORD, "Traceback"))
