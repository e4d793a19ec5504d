import asyncio
import re
from contextlib import asynccontextmanager, closing
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.notify.stage import firing, resolved
from tests.support.alertmanager import Alertmanager
from tests.support.processes import now_ms, wait_for
from tracker.notify import courier
from tracker.notify.ledger import Ledger
from tracker.notify.notifier import receivers_of
from tracker.notify.receivers.chat import compose
from tracker.notify.routes import Routing
from tracker.stream.alerts import AlertBatch

MARKUP = (
    "<!channel> @everyone <@U1> [pay here](http://x.example) <b>now</b> `x` &lt;!here&gt;\r\nBcc: a\n# big"
)


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    for name in ("FIRST_RETRY_SECONDS", "FIRST_REMINDER_SECONDS", "REMIND_SECONDS"):
        monkeypatch.setattr(courier, name, 0.05)


@asynccontextmanager
async def delivering(folder, **urls):
    """Gives a function that hands alerts to running couriers."""
    routing = Routing([], []).with_shortcuts({kind: [url] for kind, url in urls.items()})
    with closing(Ledger(folder, routing, "test", now_ms())) as ledger:

        def take(*alerts):
            ledger.take(AlertBatch([(0, alert) for alert in alerts], "", True), now_ms())

        take()
        receivers = receivers_of(routing, "app").items()
        tasks = [asyncio.create_task(courier.Courier(*each, ledger).run()) for each in receivers]
        try:
            yield take
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


async def until(condition):
    return await asyncio.to_thread(wait_for, condition, 30, 0.01)


async def test_a_webhook_gets_the_record_as_a_cloud_event(tmp_path, hook):
    alert = firing("größe\r\nX-Evil: 1", at_ms=1_800_000_000_000)
    async with delivering(tmp_path, webhook=hook.url) as take:
        take(alert)
        await until(lambda: hook.bodies)
    headers = hook.headers[0]
    assert (hook.bodies[0]["id"], hook.bodies[0]["details"]) == (alert.id, alert.details)
    assert (headers["ce-id"], headers["ce-type"]) == (alert.id, "freshness.breach.firing")
    assert (headers["ce-source"], headers["ce-time"]) == ("/freshness/app", "2027-01-15T08:00:00Z")
    assert (unquote(headers["ce-subject"]), headers["X-Evil"]) == (alert.pipeline, None)


@pytest.mark.parametrize("status", [302, 401, 429, 503])
async def test_a_failing_receiver_gets_everything_in_order_once_it_is_back(tmp_path, hook, status):
    hook.answer = lambda body: status if hook.attempts <= 2 else 200
    async with delivering(tmp_path, webhook=hook.url) as take:
        take(firing("a"), resolved("a"), firing("b"))
        await until(lambda: len(hook.bodies) == 3)
    assert hook.told == [("a", "firing"), ("a", "resolved"), ("b", "firing")]


async def test_a_message_that_is_refused_is_kept_and_blocks_no_other(tmp_path, hook):
    hook.answer = lambda body: 400 if body["pipeline"] == "a" else 200
    async with delivering(tmp_path, webhook=hook.url) as take:
        take(firing("a"), firing("b"))
        await until(lambda: hook.bodies)
        hook.answer = lambda body: 200
        await until(lambda: len(hook.bodies) == 2)
    assert hook.told == [("b", "firing"), ("a", "firing")]


def test_waits_double_up_to_a_limit():
    assert courier.back_off(1) < courier.back_off(2) < courier.back_off(3)
    assert 20 < courier.back_off(10_000) <= 30


async def test_alertmanager_takes_odd_labels_and_resolves_though_the_contract_changed(tmp_path, hook):
    labels = {"cost-centre": "7", "severity": "low", "1st": "x", "__name__": "y", "empty": ""}
    with Alertmanager(tmp_path / "am", hook.url) as manager:
        async with delivering(tmp_path, alertmanager=manager.url) as take:
            take(firing(owner="data", labels=labels, at_ms=now_ms() + 60_000, runbook="https://wiki.example"))
            (alert,) = await until(lambda: hook.bodies and manager.firing())
            take(resolved(owner="other", at_ms=now_ms() - 3_600_000))
            await until(lambda: hook.bodies[-1]["status"] == "resolved")
            assert manager.firing() == []
    assert alert["annotations"]["runbook_url"] == "https://wiki.example"
    assert alert["labels"] == {
        "alertname": "FreshnessBreach",
        "type": "breach",
        "pipeline": "orders",
        "severity": "page",
        "owner": "data",
        "episode": "episode-of-orders",
        "cost_centre": "7",
        "label_severity": "low",
        "label_1st": "x",
        "label___name__": "y",
    }


async def test_a_restarted_alertmanager_gets_its_open_alerts_back(tmp_path):
    with Alertmanager(tmp_path / "am") as manager:
        async with delivering(tmp_path, alertmanager=f"{manager.url}/api/v2/alerts") as take:
            take(*(firing(f"p{number}") for number in range(100)), resolved("p0"))
            await until(lambda: len(manager.firing()) == 99 and not manager.firing(pipeline="p0"))
            manager.stop()
            manager.start()
            await until(lambda: len(manager.firing()) == 99)


async def test_chat_gets_a_title_and_a_body_after_a_failure_that_logs_no_address(tmp_path, hook, caplog):
    hook.answer = lambda body: 503 if hook.attempts == 1 else 200
    async with delivering(tmp_path, apprise=f"json://{hook.address}/s3cret") as take:
        take(firing(owner="data", runbook="https://wiki.example/a?b=1&c=2"), resolved())
        await until(lambda: len(hook.bodies) == 2)
    titles = [(body["title"], body["type"]) for body in hook.bodies]
    assert titles == [("Page: breach in orders", "failure"), ("Resolved: breach in orders", "success")]
    assert "Runbook: https://wiki.example/a?b=1&c=2" in hook.bodies[0]["message"]
    assert "cannot deliver to --apprise" in caplog.text
    assert "s3cret" not in caplog.text and hook.address not in caplog.text


async def test_markup_reaches_a_chat_service_as_text(tmp_path, hook):
    async with delivering(tmp_path, apprise=f"mmost://{hook.address}/token") as take:
        take(firing(MARKUP, description=MARKUP, runbook=f"https://wiki.example/{MARKUP}"))
        await until(lambda: hook.bodies)
    text = hook.bodies[0]["text"]
    assert "pay here" in text
    assert not re.search(r"[<>`]|@\w|\]\(|&lt;|^#|^Bcc", text, re.MULTILINE)


@given(st.text(st.sampled_from("<>@[]()&;#*`\r\n\u2028 a!") | st.characters()))
def test_no_text_adds_a_line_a_tag_or_a_mention(text):
    title, body = compose(firing(text, summary=f"a{text}", owner=f"a{text}"))
    assert (len(title.splitlines()), len(body.splitlines())) == (1, 3)
    assert not re.search(r"[<>`*]|@\w|\]\(", title + "\n" + body)
