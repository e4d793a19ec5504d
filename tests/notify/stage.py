"""Alerts to deliver, a topic to put them on, and a webhook to receive them."""

import asyncio
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec
from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from tests.support.processes import Process, now_ms
from tracker.model.alerts import Alert


def firing(pipeline="orders", **changes):
    fields = {
        "type": "breach",
        "state": "firing",
        "episode": f"episode-of-{pipeline}",
        "id": uuid.uuid4().hex,
        "severity": "page",
        "held_by": None,
        "page": True,
        "at_ms": now_ms() - 60_000,
        "pipeline": pipeline,
        "owner": None,
        "labels": {},
        "runbook": None,
        "description": None,
        "summary": f"{pipeline} is stale.",
        "cause": "no_runs",
        "details": {"age_ms": 360_000},
    }
    return Alert(**fields | changes)


def resolved(pipeline="orders", **changes):
    return firing(pipeline, **{"state": "resolved", "page": False, "at_ms": now_ms()} | changes)


class AlertTopic:
    """Written as a worker writes it: keyed by pipeline, in transactions."""

    def __init__(self, broker, name):
        self.broker, self.name = broker, name
        asyncio.run(self._create())

    async def _create(self):
        admin = AIOKafkaAdminClient(bootstrap_servers=self.broker)
        await admin.start()
        await admin.create_topics([NewTopic(self.name, 3, 1)])
        await admin.close()

    def write(self, *alerts, commit=True):
        asyncio.run(self._write(alerts, commit))

    async def _write(self, alerts, commit):
        async with AIOKafkaProducer(bootstrap_servers=self.broker, transactional_id=self.name) as producer:
            await producer.begin_transaction()
            for alert in alerts:
                if isinstance(alert, bytes):
                    await producer.send(self.name, alert)
                else:
                    await producer.send(self.name, msgspec.json.encode(alert), alert.pipeline.encode())
            await producer.flush()
            await (producer.commit_transaction() if commit else producer.abort_transaction())


class Hook(ThreadingHTTPServer):
    """Keeps what it accepts. `answer(body)` gives the status, and may block."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}/hook/s3cret"
        self.answer = lambda body: 200
        self.bodies, self.headers, self.attempts = [], [], 0
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    @property
    def told(self):
        return [(body["pipeline"], body["state"]) for body in self.bodies]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.attempts += 1
        status = self.server.answer(body)
        if status == 200:
            self.server.headers.append(self.headers)
            self.server.bodies.append(body)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def notifier(folder, *args, env=None):
    return Process(folder / "notifier", "notify", "--state-dir", folder / "state", *args, env=env)
