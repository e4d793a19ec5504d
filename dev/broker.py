"""A real single-node Apache Kafka broker on loopback, for tests, benchmarks and `make kafka`."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

JARS = Path(__file__).resolve().parent.parent / ".cache" / "kafka"
CLUSTER_ID = "ZnJlc2huZXNzLXRyYWNrZQ"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Broker:
    """`listeners` adds name -> (protocol, port); `quick_start` trades peak speed for a shorter start."""

    def __init__(self, folder, port=None, settings=None, listeners=None, format_args=(), quick_start=True):
        if not list(JARS.glob("kafka_*.jar")):
            raise RuntimeError("Apache Kafka is missing: run `make tools`")
        self.folder = Path(folder)
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.process = None
        self._java = ["java", "-Xmx1g", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", f"{JARS}/*"]
        if quick_start:
            self._java[1:1] = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        self._config = self.folder / "server.properties"
        self.folder.mkdir(parents=True, exist_ok=True)
        properties = self._properties({"PLAINTEXT": ("PLAINTEXT", self.port), **(listeners or {})})
        self._config.write_text("".join(f"{k}={v}\n" for k, v in {**properties, **(settings or {})}.items()))
        storage = ["kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", self._config, *format_args]
        subprocess.run([*self._java, *storage], check=True, stdout=subprocess.DEVNULL)

    def _properties(self, listeners):
        controller = f"127.0.0.1:{free_port()}"
        public = ",".join(f"{name}://127.0.0.1:{port}" for name, (_, port) in listeners.items())
        protocols = ",".join(f"{name}:{protocol}" for name, (protocol, _) in listeners.items())
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "controller.quorum.voters": f"1@{controller}",
            "controller.listener.names": "CONTROLLER",
            "listeners": f"{public},CONTROLLER://{controller}",
            "advertised.listeners": public,
            "listener.security.protocol.map": f"{protocols},CONTROLLER:PLAINTEXT",
            "log.dirs": self.folder / "data",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 2,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 2,
            "group.initial.rebalance.delay.ms": 0,
            "auto.create.topics.enable": "false",
            "log.cleaner.backoff.ms": 1000,
            "log.cleaner.dedupe.buffer.size": 32 * 1024 * 1024,
        }

    def start(self):
        log = self.folder / "broker.log"
        with log.open("ab") as output:
            command = [*self._java, "kafka.Kafka", self._config]
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return self
            time.sleep(0.1)
        self.stop()
        raise RuntimeError(f"the broker did not start:\n{log.read_text()[-3000:]}")

    def stop(self, how=signal.SIGKILL):
        if self.process and self.process.poll() is None:
            self.process.send_signal(how)
            self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    port = int(os.environ.get("KAFKA_PORT", "9092"))
    with tempfile.TemporaryDirectory(prefix="kafka-") as folder, Broker(folder, port) as broker:
        print(
            f"Apache Kafka is listening on {broker.address}. Ctrl-C stops it and deletes its data.",
            flush=True,
        )
        try:
            broker.process.wait()
        except KeyboardInterrupt:
            print("stopped")
