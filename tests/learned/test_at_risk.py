import pytest

from tests.support.timeline import DAY, HOUR, Story, contract, ms, run

# The last run of the steady days, whose data breaches 90 minutes later.
LAST = 9 * DAY


def steady(learn="{at_risk: true}", threshold="90m"):
    story = Story(contract(f"freshness: {threshold}", learn=learn))
    story.send(*(run(at, at) for at in range(0, LAST + 1, HOUR)))
    return story


def test_a_missed_last_chance_warns_before_the_breach_which_then_takes_over():
    story = steady().until(LAST + 3 * HOUR)
    assert story.told("at_risk") == [("firing", LAST + 61), ("resolved", LAST + 90)]
    assert story.pages() == [("p", "breach", LAST + 90)]
    warning = story.alerts("at_risk")[0]
    assert (warning.severity, warning.details["breach_ms"]) == ("info", ms(LAST + 90))
    assert warning.details["expected_ms"] == ms(LAST + 2 * HOUR)


def test_a_late_run_resolves_it():
    story = steady()
    story.send(run(LAST + 70, LAST + 70))
    assert story.told() == [("firing", LAST + 61), ("resolved", LAST + 70)]


def test_a_missed_run_is_no_risk_while_another_is_due_in_time():
    story = steady(threshold="150m").until(LAST + 149)
    assert story.told() == [("firing", LAST + 121)]


def test_a_punctual_run_with_old_data_warns_at_once():
    story = steady()
    story.send(run(LAST + HOUR, LAST + 10))
    assert story.told() == [("firing", LAST + HOUR)]


@pytest.mark.parametrize("learn", ["{}", "{anomaly: true}"])
def test_it_is_off_unless_asked_for(learn):
    assert steady(learn).until(LAST + 3 * HOUR).alerts("at_risk") == []


def test_the_timer_and_the_episode_survive_restarts():
    story = steady()
    story.restart()
    story.until(LAST + 65).restart()
    story.send(run(LAST + 70, LAST + 70))
    opened, resolved = story.alerts()
    assert (opened.at_ms, resolved.state, resolved.episode) == (ms(LAST + 61), "resolved", opened.episode)
