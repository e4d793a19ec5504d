"""Hands each file to the reader of its format."""

import gc
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tracker.formats.contracts.collection import Collected
from tracker.formats.contracts.files import TABLE_SUFFIXES, YAML_SUFFIXES, contract_files
from tracker.formats.contracts.table import is_contract_table, read_contract_table
from tracker.formats.sources import Source, open_source
from tracker.model.contracts import ContractSet
from tracker.model.errors import UserError
from tracker.model.limits import MAX_CONTRACT_FILE_BYTES


def load_contracts(paths: Sequence[Path]) -> ContractSet:
    """A named file is read as contracts. In a folder, what is clearly something else is passed over."""
    into = Collected()
    named = set(paths)
    with _collector_paused():
        for file in contract_files(paths):
            with open_source(file) as source:
                _read(source, file.suffix.lower(), into, named=file in named)
        return _finished(into, ", ".join(map(str, paths)))


def parse_contracts(text: str) -> ContractSet:
    """Contracts from the text of a YAML file."""
    into = Collected()
    _read_yaml(text.encode(errors="replace"), "<text>", into, named=True)
    return _finished(into, "<text>")


def _finished(into: Collected, origin: str) -> ContractSet:
    contracts = into.finish(origin)
    if any(contract.probe for contract in contracts.contracts):
        from tracker.formats.contracts.probes import check_probes

        # The tracker runs no probes, so it can watch every pipeline while one probe is still being set up.
        try:
            check_probes(contracts)
        except UserError as error:
            contracts.notes.append(f"{error}; `freshness probe` will not start")
    return contracts


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A load makes millions of objects and no cycles; looking for some would double its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _read(source: Source, suffix: str, into: Collected, *, named: bool) -> None:
    if suffix in YAML_SUFFIXES:
        _read_yaml(_contents(source), source.name, into, named=named)
    elif (named and suffix in TABLE_SUFFIXES) or is_contract_table(source):
        read_contract_table(source._replace(stream=io.BytesIO(_contents(source))), into)
    elif named:
        _read_yaml(_contents(source), source.name, into, named=True)


def _contents(source: Source) -> bytes:
    contents = source.stream.read(MAX_CONTRACT_FILE_BYTES + 1)
    if len(contents) > MAX_CONTRACT_FILE_BYTES:
        limit = f"{MAX_CONTRACT_FILE_BYTES // 2**20} MiB"
        raise UserError(f"{source.name}: larger than the limit of {limit} for a contract file; split it")
    return contents


def _read_yaml(contents: bytes, file: str, into: Collected, *, named: bool) -> None:
    from tracker.formats.contracts import dbt, documents, native, odcs, olc, recognition

    try:
        parsed = documents.read_documents(contents, file)
    except UserError as error:
        if named or recognition.reads_like_a_contract(contents):
            raise
        into.notes.append(f"{error}; passed over, as nothing in it reads like a contract")
        return
    readers = {"dbt": dbt.read_dbt, "olc": olc.read_olc, "odcs": odcs.read_odcs}
    for document in parsed:
        kind = recognition.kind_of(document)
        if named or kind != "unknown":
            readers.get(kind, native.read_native)(document, into)
        elif pipelines := document.child("pipelines"):
            into.note(pipelines, "passed over, as nothing under this key reads like a contract")
