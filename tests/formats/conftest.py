import pytest

from tracker.formats.files import ReadOptions, read_events
from tracker.model.contracts import ContractSet


@pytest.fixture
def notes():
    """What the reader told the user."""
    return []


@pytest.fixture
def read(tmp_path, notes):
    """The events of a path, or of a file with the given text or bytes."""

    def read(content, contracts=(), **options):
        path = content
        if isinstance(content, str | bytes):
            path = tmp_path / "log"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        batches = read_events([path], ContractSet(contracts), ReadOptions(note=notes.append, **options))
        return [event for batch in batches for event in batch]

    return read
