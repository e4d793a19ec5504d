"""A private PostgreSQL cluster on loopback."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import psycopg

from dev.broker import free_port

PASSWORD = "s3cret/of@tests"


def _programs():
    # Debian keeps the server's programs off the PATH.
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)]
    initdb = next(filter(None, found), None)
    assert initdb, "PostgreSQL is missing: install the postgresql package"
    return Path(initdb).parent


class Database:
    def __init__(self, port, name):
        self.port = port
        self.name = name
        self.url = f"postgresql://tester:{quote(PASSWORD, safe='')}@127.0.0.1:{port}/{name}"

    def connect(self, autocommit=True):
        return psycopg.connect(self.url, autocommit=autocommit)

    def execute(self, sql, values=None):
        with self.connect() as connection:
            cursor = connection.execute(sql, values)
            return cursor.fetchall() if cursor.description else None

    def sibling(self):
        name = f"d{uuid.uuid4().hex[:10]}"
        self.execute(f"CREATE DATABASE {name}")
        return Database(self.port, name)


@contextmanager
def running_postgres():
    programs, port = _programs(), free_port()
    # The server refuses to run as root, and that user cannot enter pytest's own folders.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        if user:
            shutil.chown(folder, user)
        Path(folder, "password").write_text(PASSWORD)
        Path(folder, "password").chmod(0o644)

        def run(program, *args):
            command = [programs / program, "-D", "data", *args]
            done = subprocess.run(command, cwd=folder, user=user, capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr

        run("initdb", "-U", "tester", "--pwfile=password", "-A", "password", "-E", "UTF8", "--locale=C", "-N")
        # A server zone other than UTC shows up any query that depends on it.
        settings = f"-h 127.0.0.1 -p {port} -k {folder} -F -c timezone=America/Los_Angeles"
        run("pg_ctl", "-l", "log", "-o", settings, "-w", "start")
        try:
            yield Database(port, "postgres")
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
