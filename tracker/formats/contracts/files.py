"""Which files the given files and folders stand for."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from tracker.model.errors import UserError

TABLE_SUFFIXES = (".csv", ".tsv")
YAML_SUFFIXES = (".yaml", ".yml")
# What dbt builds and downloads inside a project.
_DBT_OUTPUT = ("target", "dbt_packages", "logs")


def contract_files(paths: Sequence[Path]) -> list[Path]:
    """The files that a load would open, each once. Links stay unresolved, so a swapped one is noticed."""
    seen: set[str] = set()
    files = (file for path in paths for file in (_walk(path, seen) if path.is_dir() else [path]))
    return [file for file in files if _is_new(file, seen)]


def _is_new(path: Path, seen: set[str]) -> bool:
    before = len(seen)
    seen.add(os.path.realpath(path))
    return len(seen) > before


def _walk(folder: Path, seen: set[str]) -> Iterator[Path]:
    if not _is_new(folder, seen):
        return
    try:
        # Hidden entries include Kubernetes' ..data copies; ~$ marks a spreadsheet's lock file.
        entries = sorted(each for each in folder.iterdir() if not each.name.startswith((".", "~$")))
        generated = _DBT_OUTPUT if folder / "dbt_project.yml" in entries else ()
        for entry in entries:
            if not entry.is_dir():
                if entry.suffix.lower() in YAML_SUFFIXES + TABLE_SUFFIXES:
                    yield entry
            elif entry.name not in generated:
                yield from _walk(entry, seen)
    except OSError as error:
        raise UserError(f"{folder}: {error.strerror}") from None
