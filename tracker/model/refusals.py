"""The record on the rejected topic."""

from base64 import b64encode

from msgspec import Struct

from tracker.model.limits import MAX_REJECTED_BYTES


class Refusal(Struct, omit_defaults=True):
    reason: str
    at_ms: int
    # A topic, or the path to which it was posted.
    origin: str
    # Its size as received. Beyond the limit only the beginning is kept here.
    size: int
    partition: int | None = None
    offset: int | None = None
    # The bytes as text if they are UTF-8, and otherwise in Base64.
    value: str | None = None
    value_base64: str | None = None

    @classmethod
    def of(cls, raw: bytes, reason: str, origin: str, at_ms: int) -> "Refusal":
        refusal, kept = cls(reason, at_ms, origin, len(raw)), raw[:MAX_REJECTED_BYTES]
        try:
            refusal.value = kept.decode()
        except UnicodeDecodeError:
            refusal.value_base64 = b64encode(kept).decode()
        return refusal
