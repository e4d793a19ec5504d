import pytest

from tests.notify.stage import AlertTopic, Hook


@pytest.fixture
def hooks():
    """Makes webhooks on loopback."""
    made = []

    def make():
        made.append(Hook())
        return made[-1]

    yield make
    for each in made:
        each.shutdown()
        each.server_close()


@pytest.fixture
def hook(hooks):
    return hooks()


@pytest.fixture
def topic(broker, app_id):
    return AlertTopic(broker, f"{app_id}.alerts")


@pytest.fixture
def kafka(broker, app_id):
    return ["--broker", broker, "--app-id", app_id]
