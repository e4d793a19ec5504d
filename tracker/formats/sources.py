"""A file or stdin, gzipped or not and in any usual encoding, as a stream of UTF-8."""

import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from charset_normalizer import from_bytes

from tracker.model.errors import UserError

HEAD_BYTES = 256 * 1024
PARQUET_MAGIC = b"PAR1"
# Event logs hold too little prose to tell one regional code page from another.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_OTHER_FORMATS = {
    b"PK\x03\x04": "a workbook or a zip archive: save it as CSV, or unpack it",
    b"\xd0\xcf\x11\xe0": "an Excel workbook: save it as CSV",
    b"\x28\xb5\x2f\xfd": "compressed with zstd: unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz: unpack it, or use gzip",
    b"BZh9": "compressed with bzip2: unpack it, or use gzip",
}


class Source(NamedTuple):
    name: str
    # A copy of the stream's first bytes, to recognise the format by.
    head: bytes
    stream: BinaryIO


class _Chunks(io.RawIOBase):
    """Reads `first`, and then whatever `more` gives. Stdin cannot be rewound after a look at its head."""

    def __init__(self, first: bytes, more: Callable[[], bytes]) -> None:
        self._rest = memoryview(first)
        self._more = more

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(self._more())
        count = min(len(buffer), len(rest))
        buffer[:count], self._rest = rest[:count], rest[count:]
        return count


@contextmanager
def open_source(path: Path) -> Iterator[Source]:
    """Errors of reading, also those inside the `with` block, become messages that name the file."""
    name = "stdin" if str(path) == "-" else str(path)
    try:
        with ExitStack() as stack:
            stream = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
            source = _peek(name, partial(stream.read, HEAD_BYTES))
            is_plain_file = stream.seekable()
            if source.head.startswith(b"\x1f\x8b"):
                is_plain_file = False
                source = _peek(name, partial(gzip.GzipFile(fileobj=source.stream).read, HEAD_BYTES))
            for magic, advice in _OTHER_FORMATS.items():
                if source.head.startswith(magic):
                    raise UserError(f"{name} is {advice}")
            if not source.head.startswith(PARQUET_MAGIC):
                yield _as_utf8(source)
            elif is_plain_file:
                yield source._replace(stream=stream)
            else:
                yield source._replace(stream=_seekable_copy(source.stream, stack))
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from None
    except UnicodeError as error:
        raise UserError(f"{name} mixes encodings: save it as UTF-8 ({error})") from None


def _seekable_copy(stream: BinaryIO, stack: ExitStack) -> BinaryIO:
    """Parquet is read from its end."""
    import shutil
    import tempfile

    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    return copy


def _peek(name: str, read: Callable[[], bytes]) -> Source:
    head = read()
    return Source(name, head, io.BufferedReader(_Chunks(head, read), HEAD_BYTES))


def _as_utf8(source: Source) -> Source:
    sample = source.head
    if len(sample) >= HEAD_BYTES:
        # A sample that ends inside a character is valid in no encoding.
        sample = sample[: next((at for at in range(HEAD_BYTES - 4, 0, -4) if sample[at] < 0x80), HEAD_BYTES)]
    match = from_bytes(sample, cp_isolation=_ENCODINGS, threshold=1.0, preemptive_behaviour=False).best()
    if match is None:
        raise UserError(f"{source.name} is not text in a known encoding: save it as UTF-8")
    if match.encoding in ("ascii", "utf_8") and not match.bom:
        return source
    encoding = "utf_8_sig" if match.encoding == "utf_8" else match.encoding
    text = io.TextIOWrapper(source.stream, encoding, newline="")
    return _peek(source.name, lambda: text.read(HEAD_BYTES).encode())
