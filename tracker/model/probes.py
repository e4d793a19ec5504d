"""Probes, as declared beside a pipeline's contract."""

from msgspec import Struct


class RestoreTest(Struct, frozen=True, kw_only=True):
    every_ms: int
    timeout_ms: int


class Tracer(Struct, frozen=True, kw_only=True):
    name: str


class Probe(Struct, frozen=True, kw_only=True):
    restore: RestoreTest | None = None

    @property
    def measures_watermark(self) -> bool:
        """Whether observations alone set the pipeline's watermark."""
        return False
