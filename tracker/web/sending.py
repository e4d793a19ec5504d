"""Sends checked records to a running tracker."""

import time
from collections.abc import Iterable, Iterator

from tracker.client.transport import NotDelivered, post
from tracker.formats.parcels import Parcel
from tracker.model.errors import UserError
from tracker.model.limits import MAX_REQUEST_BYTES
from tracker.web.client import TrackerApi

_PAUSES_SECONDS = (0.5, 1, 2, 4)
_TIMEOUT_SECONDS = 60


def post_parcels(api: TrackerApi, parcels: Iterable[Parcel], *, skip_invalid: bool) -> tuple[int, int]:
    """Gives how many records were accepted, and how many the tracker refused."""
    accepted = refused = 0
    first_refusal = ""
    for parcel in parcels:
        path = "/api/v1/lineage" if parcel.role == "lineage" else "/events"
        for values in _requests(parcel.values):
            try:
                refusals = _post_patiently(api, path, b"[" + b",".join(values) + b"]")
            except NotDelivered as error:
                progress = f" ({accepted} events were sent; sending them again is safe)" if accepted else ""
                raise UserError(f"cannot send to {api.url}: {error}{progress}") from None
            if refusals and not refused:
                position, reason = refusals[0]
                first_refusal = f"{reason}, in {values[position][:200].decode(errors='replace')!r}"
            accepted += len(values) - len(refusals)
            refused += len(refusals)
    if refused and not skip_invalid:
        raise UserError(
            f"the tracker accepted {accepted} events and refused {refused}. The first: {first_refusal}"
        )
    return accepted, refused


def _requests(values: list[bytes]) -> Iterator[list[bytes]]:
    if len(values) == 1 or sum(map(len, values)) < MAX_REQUEST_BYTES // 8:
        yield values
    else:
        yield from _requests(values[: len(values) // 2])
        yield from _requests(values[len(values) // 2 :])


def _post_patiently(api: TrackerApi, path: str, body: bytes) -> list[tuple[int, str]]:
    pauses = list(_PAUSES_SECONDS)
    while True:
        try:
            return post(api.url.rstrip("/") + path, api.token, body, _TIMEOUT_SECONDS)
        except NotDelivered as error:
            if not (error.is_passing and pauses):
                raise
            time.sleep(pauses.pop(0))
