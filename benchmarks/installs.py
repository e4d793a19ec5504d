"""The peers' pinned versions. Each is installed on first use, apart from the product, under .cache/peers."""

import shutil
import subprocess
import sys
from typing import NamedTuple

from benchmarks.processes import ROOT
from benchmarks.report import progress

SOURCES = ROOT / "benchmarks" / "peers"
INSTALLED = ROOT / ".cache" / "peers"


class Peer(NamedTuple):
    source: str
    # Python packages. The Java peer's are in peers/pom.xml.
    packages: str = ""
    # Otherwise it keeps its offsets in snapshots of its own, and says when the last one is written.
    commits_offsets: bool = True


PEERS = {
    "faust": Peer(
        "faust_agent.py", "faust-streaming==0.15.3 aiokafka==0.14.0 rocksdict==0.3.29 orjson==3.13.0"
    ),
    "quix": Peer(
        "quix_app.py", "quixstreams==3.28.1 confluent-kafka==2.12.2 rocksdict==0.3.29 orjson==3.13.0"
    ),
    "bytewax": Peer("bytewax_flow.py", "bytewax==0.21.1 confluent-kafka==2.16.2 orjson==3.13.0", False),
    "pathway": Peer("pathway_app.py", "pathway==0.33.0 opentelemetry-sdk==1.38.0", False),
    "kafka-streams": Peer("KafkaStreamsApp.java"),
    "bare-consumer": Peer("bare_consumer.py", "aiokafka==0.14.0 uvloop==0.24.0"),
}


def command(name):
    """The command that runs a peer, which is installed first if it is missing or its pins have changed."""
    peer, folder = PEERS[name], INSTALLED / name
    source, pom = SOURCES / peer.source, SOURCES / "pom.xml"
    if peer.packages:
        python, uv = folder / "bin" / "python", [sys.executable, "-m", "uv", "--quiet"]
        create = [*uv, "venv", "--python", sys.executable, folder]
        fill = [*uv, "pip", "install", "--compile-bytecode", "--python", python, *peer.packages.split()]
        _install(folder, peer.packages, create, fill)
        return [python, source]
    fetch = ["mvn", "-q", "-B", "-f", pom, "dependency:copy-dependencies", f"-DoutputDirectory={folder}"]
    build = ["javac", "-cp", f"{folder}/*", "-d", folder, source]
    _install(folder, pom.read_text() + source.read_text(), fetch, build)
    quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
    return ["java", "-XX:+UseParallelGC", quiet, "-cp", f"{folder}:{folder}/*", source.stem]


def _install(folder, pins, *steps):
    stamp = folder / "installed-from"
    if stamp.exists() and stamp.read_text() == pins:
        return
    progress(f"installing {folder.name}")
    shutil.rmtree(folder, ignore_errors=True)
    for step in steps:
        subprocess.run(step, check=True, stdout=sys.stderr)
    stamp.write_text(pins)
