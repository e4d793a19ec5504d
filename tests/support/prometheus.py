"""A real Prometheus on loopback, and promtool."""

import json
import subprocess
from urllib.parse import urlencode

from tests.support.servers import Server, program


def promtool(*args, stdin=None):
    """Fails the test, with promtool's own words, unless promtool is content."""
    command = [program("promtool"), *map(str, args)]
    result = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


class Prometheus(Server):
    """`jobs` maps a job's name to the HOST:PORT that it scrapes."""

    def __init__(self, folder, jobs):
        super().__init__(folder)
        scrapes = [{"job_name": job, "static_configs": [{"targets": [at]}]} for job, at in jobs.items()]
        config = {"global": {"scrape_interval": "1s"}, "scrape_configs": scrapes}
        (self.folder / "config.yml").write_text(json.dumps(config))

    def command(self):
        return [
            program("prometheus"),
            f"--config.file={self.folder / 'config.yml'}",
            f"--storage.tsdb.path={self.folder / 'data'}",
        ]

    def query(self, expression):
        return self.get("/api/v1/query?" + urlencode({"query": expression}))["data"]["result"]
