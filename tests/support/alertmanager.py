"""A real Alertmanager on loopback, with clustering off."""

import json

from tests.support.servers import Server, program


class Alertmanager(Server):
    """With `webhook`, it passes each alert and each resolution on to that URL at once."""

    def __init__(self, folder, webhook=None):
        super().__init__(folder)
        route = {"receiver": "test", "group_by": ["..."], "group_wait": "0s", "group_interval": "100ms"}
        receiver = {"name": "test", "webhook_configs": [{"url": webhook}] if webhook else []}
        (self.folder / "config.yml").write_text(json.dumps({"route": route, "receivers": [receiver]}))

    def command(self):
        return [
            program("prometheus-alertmanager", "alertmanager"),
            f"--config.file={self.folder / 'config.yml'}",
            f"--storage.path={self.folder / 'data'}",
            "--cluster.listen-address=",
        ]

    def firing(self, **labels):
        return [alert for alert in self.get("/api/v2/alerts") if labels.items() <= alert["labels"].items()]
