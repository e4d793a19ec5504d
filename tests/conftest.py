import os
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from dev.broker import Broker

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """The address of a real broker. TEST_BROKER names a running one, which saves its start."""
    if "TEST_BROKER" in os.environ:
        yield os.environ["TEST_BROKER"]
        return
    with Broker(tmp_path_factory.mktemp("kafka")) as started:
        yield started.address


@pytest.fixture
def app_id():
    return f"t{uuid.uuid4().hex[:10]}"


@pytest.fixture(scope="session")
def public():
    """Other people's files, kept beside the checkout and never in it."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "public"
    if not folder.is_dir():
        pytest.skip("the public sample files are absent")
    return folder
