"""Real checks, built from a contract's text, on a clock that the test sets."""

import threading
from contextlib import contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import msgspec

from tracker.formats.contracts import parse_contracts
from tracker.formats.contracts.probes import check_probes
from tracker.model.times import to_ms
from tracker.probes.assembly import Assembly
from tracker.probes.checks import Context, now_ms
from tracker.probes.memory import Memory
from tracker.probes.secrets import Secrets


def at(text):
    return to_ms(datetime.fromisoformat(f"{text}Z" if " " in text else f"2026-03-10 {text}Z"))


class Rig:
    def __init__(self, resources):
        self.resources = resources
        self.memory = Memory()
        self.now = None
        self.events = []
        self.checks = []

    def start(self, text, time=None, max_connections=40, **environment):
        """Starting again is a restart: only what the state file would hold is kept."""
        self.now = time and at(time)
        self.memory = msgspec.json.decode(msgspec.json.encode(self.memory), type=Memory)
        contracts = parse_contracts(text)
        check_probes(contracts)
        context = Context(self.events.append, self.memory, Secrets(environment), clock=self.clock)
        self.checks = Assembly(context, self.resources, None, max_connections).checks(contracts)
        return self

    def clock(self):
        return self.now or now_ms()

    async def look(self, time=None):
        """Run every check in turn, and give the new events."""
        self.now = at(time) if time else self.now
        self.events.clear()
        for check in self.checks:
            await check.run()
        return list(self.events)


@contextmanager
def serving(answer):
    """A loopback server. `answer(request, body)` gives the status, the text and any headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, text, *headers = answer(self, self.rfile.read(int(self.headers["Content-Length"] or 0)))
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(text.encode())

        do_POST = do_PUT = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
