"""Hands each file to the reader of its format."""

from collections.abc import Sequence
from pathlib import Path

from tracker.formats.contracts.collection import Collected
from tracker.formats.contracts.files import TABLE_SUFFIXES, contract_files
from tracker.model.contracts import ContractSet
from tracker.model.errors import UserError


def load_contracts(paths: Sequence[Path]) -> ContractSet:
    into = Collected()
    for file in contract_files(paths):
        try:
            if file.suffix.lower() in TABLE_SUFFIXES:
                from tracker.formats.contracts.table import read_contract_table

                read_contract_table(file, into, named=file in paths)
            else:
                _read_yaml(file.read_bytes(), str(file), into, named=file in paths)
        except OSError as error:
            raise UserError(f"{file}: {error.strerror}") from None
    return into.finish(", ".join(map(str, paths)))


def parse_contracts(text: str) -> ContractSet:
    into = Collected()
    _read_yaml(text, "<text>", into, named=True)
    return into.finish("<text>")


def _read_yaml(source: str | bytes, file: str, into: Collected, *, named: bool) -> None:
    from tracker.formats.contracts.documents import read_documents
    from tracker.formats.contracts.native import is_native, read_native

    for document in read_documents(source, file):
        if named or is_native(document):
            read_native(document, into)
