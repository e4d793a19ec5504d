"""One POST of events to a tracker."""

import json
import urllib.error
import urllib.request
from http.client import HTTPException


class NotDelivered(Exception):
    """Nothing is known to be stored. Sending the same events again is always safe."""

    def __init__(self, message: str, *, is_passing: bool) -> None:
        super().__init__(message)
        self.is_passing = is_passing


def post(url: str, token: str | None, body: bytes, timeout: float) -> list[tuple[int, str]]:
    """Gives the position and reason of each refused record. All others are durable."""
    try:
        request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
        if token:
            request.add_unredirected_header("Authorization", f"Bearer {token}")
        try:
            response = urllib.request.urlopen(request, timeout=timeout)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            status, answer = response.status, response.read()
    except (OSError, HTTPException) as error:
        raise NotDelivered(f"no tracker answers: {error}", is_passing=True) from None
    except ValueError:
        # Its own message would quote the token.
        raise NotDelivered("the URL or the token is malformed", is_passing=False) from None
    try:
        # A proxy's login page is a 200 too, so only the tracker's own answer is believed.
        if status < 300 or status == 422:
            return [(each["index"], each["reason"]) for each in json.loads(answer)["refused"]]
    except (ValueError, LookupError, TypeError):
        pass
    text = answer[:200].decode(errors="replace")
    raise NotDelivered(f"the answer was {status} {text!r}", is_passing=status in (429, 502, 503, 504))
