import sqlite3
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.notify.stage import firing, resolved
from tracker.model.errors import UserError
from tracker.notify.ledger import Ledger
from tracker.notify.routes import Route, Routing, Target
from tracker.stream.alerts import AlertBatch

NOW = 1_800_000_000_000


def open_ledger(folder, *names, kind="webhook", source="feed"):
    names = names or ("hook",)
    return Ledger(
        folder, Routing([Target(name, kind, "", "") for name in names], [Route(names)]), source, NOW
    )


def take(ledger, *alerts, caught_up=True, missed=False):
    position = str(int(ledger.position or 0) + 1)
    ledger.take(AlertBatch([(0, alert) for alert in alerts], position, caught_up, missed), NOW)


def drain(ledger, target="hook"):
    sent = []
    while messages := ledger.due(target, 1, NOW):
        ledger.delivered(messages)
        sent += [(message.alert.pipeline, message.alert.state) for message in messages]
    return sent


@pytest.fixture
def ledger(tmp_path):
    live = open_ledger(tmp_path)
    take(live)
    yield live
    live.close()


def test_an_episode_with_many_firing_records_is_delivered_once(ledger):
    take(ledger, firing(), firing(), firing(), resolved())
    assert drain(ledger) == [("orders", "firing"), ("orders", "resolved")]


def test_a_held_alert_is_delivered_when_its_hold_ends(ledger):
    take(ledger, firing(held_by="snooze"))
    assert drain(ledger) == []
    take(ledger, firing())
    assert drain(ledger) == [("orders", "firing")]


def test_nobody_hears_the_end_of_what_nobody_was_told(ledger):
    take(ledger, firing(held_by="upstream"), resolved(held_by="upstream"), resolved("unknown"))
    take(ledger, firing("quiet", severity="info"), resolved("quiet", severity="info"))
    assert drain(ledger) == []


def test_pages_overtake_tickets(ledger):
    take(ledger, firing("a", severity="ticket"), firing("b"))
    assert drain(ledger) == [("b", "firing"), ("a", "firing")]


def test_a_ticket_that_becomes_a_page_is_delivered_again(ledger):
    take(ledger, firing(severity="ticket"), firing(), firing(severity="ticket"), resolved())
    assert [state for _, state in drain(ledger)] == ["firing", "firing", "resolved"]


def test_in_alertmanager_the_ticket_ends_when_the_page_begins(tmp_path):
    ledger = open_ledger(tmp_path, kind="alertmanager")
    take(ledger, firing(severity="ticket"))
    take(ledger, firing())
    assert [state for _, state in drain(ledger)] == ["firing", "resolved", "firing"]
    assert [message.opening.severity for message in ledger.open_at("hook")] == ["page"]


def test_a_refused_message_holds_back_its_own_episode_only(ledger):
    take(ledger, firing("a"), resolved("a"), firing("b"))
    ledger.put_aside(ledger.due("hook", 1, NOW), NOW + 1)
    assert drain(ledger) == [("b", "firing")]
    assert [message.alert.state for message in ledger.due("hook", 9, NOW + 1)] == ["firing"]


def test_a_first_start_that_is_interrupted_still_skips_what_is_over(tmp_path):
    first = open_ledger(tmp_path)
    take(first, firing("over"), firing("open"), caught_up=False)
    first.close()
    second = open_ledger(tmp_path)
    assert drain(second) == []
    take(second, resolved("over"))
    assert drain(second) == [("open", "firing")]


def test_a_new_receiver_is_told_what_is_open_and_the_old_one_is_not_told_twice(ledger, tmp_path):
    take(ledger, firing())
    drain(ledger)
    ledger.close()
    again = open_ledger(tmp_path, "hook", "new")
    assert (drain(again), drain(again, "new")) == ([], [("orders", "firing")])


def test_after_a_gap_an_alert_that_the_tracker_forgot_is_closed_and_says_why(ledger):
    take(ledger, firing("forgotten"), firing("known"))
    drain(ledger)
    take(ledger, firing("known"), firing("over"), resolved("over"), firing("new"), missed=True)
    assert "no longer has a record" in ledger.due("hook", 1, NOW)[0].alert.summary
    assert drain(ledger) == [("forgotten", "resolved"), ("new", "firing")]


def test_a_position_is_not_carried_over_to_another_source(ledger, tmp_path):
    ledger.close()
    assert open_ledger(tmp_path, source="kafka:freshness.alerts").position is None


def test_two_notifiers_cannot_share_a_folder(ledger, tmp_path):
    with pytest.raises(UserError, match="another notifier"):
        open_ledger(tmp_path)


def test_state_of_a_later_format_is_refused(tmp_path):
    db = sqlite3.connect(tmp_path / "notify.sqlite")
    db.execute("PRAGMA user_version = 2")
    db.close()
    with pytest.raises(UserError, match="format 2"):
        open_ledger(tmp_path)


@settings(max_examples=30)
@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(["fire", "hold", "end", "restart", "send"])))
)
def test_whenever_it_restarts_a_receiver_hears_each_unheld_episode_begin_and_end_once(steps):
    with tempfile.TemporaryDirectory() as name:
        ledger = open_ledger(Path(name))
        take(ledger)
        heard, expected, told = [], [], set()
        for pipeline, step in steps:
            if step == "restart":
                ledger.close()
                ledger = open_ledger(Path(name))
            elif step == "send":
                heard += drain(ledger)
            elif step == "end":
                take(ledger, resolved(pipeline))
                expected += [(pipeline, "resolved")] * (pipeline in told)
                told.discard(pipeline)
            else:
                take(ledger, firing(pipeline, held_by="snooze" if step == "hold" else None))
                if step == "fire" and pipeline not in told:
                    expected.append((pipeline, "firing"))
                    told.add(pipeline)
        assert heard + drain(ledger) == expected
        ledger.close()
