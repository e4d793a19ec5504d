import json
import socket
import subprocess
import sys
import threading
from datetime import UTC, date, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from dev.broker import free_port
from tests.support.processes import ROOT, Tracker, now_ms, wait_for
from tracker.client import Client
from tracker.formats.native import decode_events

NOON = 1_788_264_000_000


class Recorder(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.server.authorization = self.headers["Authorization"]
        self.server.requests.append(decode_events(body.splitlines(), lambda _: UTC))
        status, answer = self.server.answer
        self.send_response(status)
        self.end_headers()
        self.wfile.write(answer.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    """Gives whatever answer a test sets, which a real tracker would not."""
    with HTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.requests, server.answer = [], (200, '{"refused": []}')
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def client(server, tmp_path):
    return Client(server.url, spool=tmp_path, token="secret")


def last(server):
    events, refused = server.requests[-1]
    assert not refused
    return events[-1]


@pytest.mark.parametrize(
    ("given", "watermark"),
    [
        (datetime(2026, 9, 1, 12, tzinfo=UTC), NOON),
        ("2026-09-01 12:00", NOON),
        (NOON, NOON),
        (float("nan"), None),
        (None, None),
    ],
)
def test_a_block_that_ends_reports_a_success(client, server, given, watermark):
    with client.run("orders", "r1") as run:
        run.rows_written, run.max_event_time = Decimal(0), given
    sent = last(server)
    assert (sent.run_id, sent.status, sent.rows_written, sent.max_event_time_ms) == (
        "r1",
        "success",
        0,
        watermark,
    )
    assert server.authorization == "Bearer secret"


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (ValueError(), "failed"),
        (KeyboardInterrupt(), "failed"),
        (SystemExit(3), "failed"),
        (SystemExit(0), "success"),
    ],
)
def test_an_exception_is_reported_and_goes_on(client, server, error, status):
    with pytest.raises(type(error)), client.run("orders"):
        raise error
    assert (last(server).status, last(server).rows_written) == (status, None)


def test_a_date_lands_a_whole_day(client, server):
    client.landing("orders", date(2026, 9, 1), row_count=0, reconciled=False)
    sent = last(server)
    assert (sent.partition_end_ms - NOON, sent.row_count, sent.reconciled) == (12 * 3_600_000, 0, False)


@pytest.mark.parametrize("answer", [(503, ""), (401, "{}"), (200, "<html>Log in</html>"), (302, "")])
def test_a_report_is_kept_until_the_tracker_itself_acknowledges_it(client, server, answer):
    healthy, server.answer = server.answer, answer
    client.landing("first", NOON)
    server.answer = healthy
    client.landing("second", NOON)
    client.landing("third", NOON)
    sent = [[event.pipeline for event in request.events] for request in server.requests]
    assert sent == [["first"], ["first", "second"], ["third"]]


def test_a_refused_report_is_logged_and_not_sent_again(client, server, caplog):
    server.answer = 422, json.dumps({"refused": [{"index": 0, "reason": "no such time"}]})
    client.landing("orders", "soon")
    assert client.flush()
    assert len(server.requests) == 1
    assert "no such time" in caplog.text


def test_a_spool_that_cannot_be_written_falls_back_on_memory(server, tmp_path):
    (tmp_path / "file").touch()
    client = Client(server.url, spool=tmp_path / "file")
    healthy, server.answer = server.answer, (503, "")
    client.landing("orders", NOON)
    server.answer = healthy
    assert client.flush()
    assert [len(request.events) for request in server.requests] == [1, 1]


def test_one_trackers_reports_never_go_to_another(client, server, tmp_path):
    Client(f"http://127.0.0.1:{free_port()}", spool=tmp_path).landing("staging", NOON)
    assert client.flush()
    assert server.requests == []


def test_a_tracker_that_never_answers_does_not_hold_the_job(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = Client(f"http://127.0.0.1:{silent.getsockname()[1]}", spool=tmp_path, timeout=0.05)
        client.landing("orders", NOON)
        assert not client.flush()


def test_bad_settings_are_logged_without_the_token(server, tmp_path, caplog):
    Client(server.url, token="secret\nline", spool=tmp_path).landing("orders", NOON)
    Client("no-scheme", spool=tmp_path).landing("orders", NOON)
    assert caplog.text.count("malformed") == 2
    assert "secret" not in caplog.text


def python(code):
    """Without site-packages, so that only the standard library is there."""
    return subprocess.run(
        [sys.executable, "-S", "-c", code], cwd=ROOT, capture_output=True, text=True, check=True
    )


def test_a_report_from_an_outage_arrives_with_the_next_process(tmp_path):
    (tmp_path / "slas.csv").write_text("pipeline,max_age_minutes\nduring,60\nafter,60\n")
    tracker, watermark = Tracker(tmp_path, tmp_path / "slas.csv"), now_ms() - 60_000
    job = f"""
from tracker.client import Client
with Client({tracker.url!r}, spool={str(tmp_path / "spool")!r}).run(%r) as run:
    run.max_event_time = {watermark}
"""
    assert "the report is kept" in python(job % "during").stderr
    with tracker:
        assert python(job % "after").stderr == ""
        wait_for(
            lambda: [row["watermark_ms"] for row in tracker.get("/api/pipelines")] == [watermark] * 2, 10
        )
    assert not list((tmp_path / "spool").glob("*/*"))
