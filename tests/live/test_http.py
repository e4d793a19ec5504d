import base64
import http.client
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import make_mocked_request

from tests.support import on_call
from tests.support.on_call import run_at
from tests.support.processes import Tracker, freshness, now_ms
from tracker.model.limits import MAX_REQUEST_BYTES, MAX_REQUEST_RECORDS
from tracker.web.guard import guard

TOKEN = "correct-horse-battery"


@pytest.fixture(scope="module")
def tracker(tmp_path_factory):
    with Tracker(tmp_path_factory.mktemp("open"), on_call.SLAS) as started:
        yield started


def test_the_api_and_pages_need_the_token_and_metrics_and_health_do_not(tmp_path):
    basic = base64.b64encode(f"anyone:{TOKEN}".encode()).decode()
    with Tracker(tmp_path, on_call.SLAS, env={"FRESHNESS_TOKEN": TOKEN}) as tracker:
        assert [tracker.request(path)[0] for path in ("/metrics", "/healthz", "/readyz")] == [200] * 3
        assert [tracker.request(path)[0] for path in ("/", "/api/pipelines", "/api/alerts")] == [401] * 3
        assert tracker.request("/events", b"{}", {"Authorization": "Bearer wrong"})[0] == 401
        assert tracker.request("/api/pipelines", headers={"Authorization": f"Basic {basic}"})[0] == 200
        assert freshness("status", "--url", tracker.url, env={"FRESHNESS_TOKEN": TOKEN}).returncode == 0
        assert TOKEN not in tracker.log


@pytest.mark.parametrize(
    ("path", "allowed"), [("/metrics", True), ("/readyz", True), ("/events", False), ("/", False)]
)
async def test_beyond_loopback_without_a_token_only_metrics_and_health_answer(path, allowed):
    async def handler(_):
        return web.Response()

    answer = guard("0.0.0.0", None)(make_mocked_request("GET", path, {"Host": "localhost"}), handler)
    if allowed:
        assert (await answer).status == 200
    else:
        with pytest.raises(web.HTTPForbidden):
            await answer


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.example", "Content-Type": "text/plain"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1", "Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example", "Origin": "http://rebound.example", "Sec-Fetch-Site": "same-origin"},
    ],
)
def test_a_page_in_the_users_browser_can_neither_post_nor_read(tracker, headers):
    assert tracker.request("/events", json.dumps(run_at(now_ms(), "forged")).encode(), headers)[0] == 403
    assert [tracker.request(path, headers=headers)[0] for path in ("/api/pipelines", "/metrics")] == [
        403,
        403,
    ]
    assert tracker.request("/api/pipelines/forged")[0] == 404


def test_a_request_past_the_size_limit_is_refused_before_it_is_read(tracker):
    connection = http.client.HTTPConnection(tracker.url.removeprefix("http://"), timeout=10)
    connection.request("POST", "/events", headers={"Content-Length": str(MAX_REQUEST_BYTES + 1)})
    response = connection.getresponse()
    assert (response.status, str(MAX_REQUEST_BYTES) in response.read().decode()) == (413, True)
    connection.close()


def test_a_request_with_too_many_records_is_refused_by_name(tracker):
    status, text = tracker.request("/events", b"{}\n" * (MAX_REQUEST_RECORDS + 1))
    assert (status, str(MAX_REQUEST_RECORDS) in text) == (413, True)


def test_a_name_with_quotes_and_slashes_stays_one_label_and_one_path(tracker):
    tracker.post(run_at(now_ms(), 's3://b/"x"\\'))
    assert 'freshness_data_age_seconds{pipeline="s3://b/\\"x\\"\\\\"}' in tracker.request("/metrics")[1]
    assert tracker.get("/api/pipelines/s3%3A%2F%2Fb%2F%22x%22%5C")["pipeline"] == 's3://b/"x"\\'
