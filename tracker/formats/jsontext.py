"""Cuts JSON text into records without interpreting them: JSON Lines, arrays, and objects in a row."""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from typing import BinaryIO

import msgspec

from tracker.formats.sources import Source
from tracker.model.errors import UserError
from tracker.model.limits import MAX_LINEAGE_EVENT_BYTES

# A dbt artifact is one value, and holds the compiled SQL of a whole project.
MAX_DOCUMENT_BYTES = 128 * 1024 * 1024
_CHUNK_BYTES = 512 * 1024
# Also after one line of something else, so that the message is about that line.
_JSON_START = re.compile(rb"\s*+(\{|\[\s*[{\]]|[^\n]*+\n[{\[]\r?\n)")
_OBJECT_LINE = re.compile(rb'[ \t]*\{[ \t]*"[^"].*\}[ \t]*')
_BETWEEN_RECORDS = re.compile(r"[\s,]*")
_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_decode_value = msgspec.json.Decoder(msgspec.Raw).decode
_scan = json.JSONDecoder(parse_int=len, parse_float=len).raw_decode

Records = tuple[Sequence[int], list[bytes]]


def split_records(body: bytes) -> list[bytes]:
    """The records of a request: one object, an array, or JSON Lines.

    Never raises: what is not JSON comes back as it is, for the decoder to refuse with a reason.
    """
    body = body.removeprefix(codecs.BOM_UTF8).strip()
    try:
        if body.startswith(b"["):
            return list(map(bytes, _decode_array(body)))
        _decode_value(body)
    except (msgspec.DecodeError, RecursionError):
        if not body.startswith(b"["):
            return [line for line in body.splitlines() if line.strip()]
    return [body]


def is_json(source: Source) -> bool:
    return bool(_JSON_START.match(source.head)) or _has_object_lines(source.head)


def read_records(source: Source) -> Iterator[Records]:
    """Batches of line numbers and records."""
    if _has_object_lines(source.head) and not source.head.lstrip().startswith(b"["):
        return _lines(source.stream, source.name)
    return _values(source.stream, source.name)


def _has_object_lines(head: bytes) -> bool:
    # More than the first line, because that one may be damaged. The last may be cut off.
    lines = head.lstrip().splitlines(keepends=True)[:3]
    whole = [line.rstrip(b"\r\n") for line in lines if line.endswith((b"\n", b"\r"))]
    # An indented object further down is part of a pretty-printed one.
    return any(_OBJECT_LINE.fullmatch(line) and line.startswith(b"{") for line in whole)


def _lines(stream: BinaryIO, name: str) -> Iterator[Records]:
    first = 1
    rest = b""
    while True:
        chunk = stream.read(_CHUNK_BYTES)
        text = rest + chunk
        # A final CR waits for the next chunk, which may begin with its LF.
        end = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1 if chunk else len(text)
        lines, rest = text[:end].splitlines(), text[end:]
        numbers: Sequence[int] = range(first, first + len(lines))
        first += len(lines)
        if not all(lines) or any(map(bytes.isspace, lines)):
            numbers = [number for number, line in zip(numbers, lines, strict=True) if line.strip()]
            lines = [line for line in lines if line.strip()]
        if lines:
            yield numbers, lines
        if not chunk:
            return
        if len(rest) > MAX_LINEAGE_EVENT_BYTES:
            raise UserError(f"{name}:{first}: the line is over the limit of {MAX_LINEAGE_EVENT_BYTES} bytes")


def _values(stream: BinaryIO, name: str) -> Iterator[Records]:
    """Top-level values, and the items of top-level arrays, which may be larger than memory."""
    decode = codecs.getincrementaldecoder("utf-8")().decode
    text, line, in_array, more = "", 1, False, True
    while more:
        if len(text) > MAX_DOCUMENT_BYTES:
            raise UserError(f"{name}:{line}: one JSON value is over the limit of {MAX_DOCUMENT_BYTES} bytes")
        # Doubling keeps the repeated attempts at one large value linear in its size.
        chunk = stream.read(max(_CHUNK_BYTES, len(text)))
        more = bool(chunk)
        text += decode(chunk, not more)
        numbers, records, at, counted = [], [], 0, 0
        while (at := _skip_between(text, at)) < len(text):
            line += text.count("\n", counted, at)
            counted = at
            if text[at] == ("]" if in_array else "["):
                in_array, at = not in_array, at + 1
                continue
            try:
                end = _scan(text, at)[1]
            except RecursionError:
                raise UserError(f"{name}:{line}: the JSON is nested too deeply") from None
            except json.JSONDecodeError as error:
                if more and (len(text) - error.pos < 16 or error.msg.startswith("Unterminated")):
                    break
                line += text.count("\n", at, error.pos)
                raise UserError(f"{name}:{line}: the JSON is malformed: {error.msg}") from None
            numbers.append(line)
            records.append(text[at:end].encode())
            at = end
        line += text.count("\n", counted, at)
        text = text[at:]
        if records:
            yield numbers, records
    if in_array:
        raise UserError(f"{name}:{line}: the JSON array is not closed; is the file cut off?")


def _skip_between(text: str, at: int) -> int:
    match = _BETWEEN_RECORDS.match(text, at)
    return match.end() if match else at
