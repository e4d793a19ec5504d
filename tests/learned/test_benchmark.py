from benchmarks.anomalies import DEFAULT, OURS, score, z_scores
from tracker.model.times import DAY


def days(values):
    return [(day * DAY, (day + 1) * DAY, value) for day, value in enumerate(values)]


def test_a_z_score_that_includes_the_tested_value_cannot_reach_3_in_eight_days():
    series = {"volume": days([1000, 1020, 980, 1010, 990, 1030, 970, 1250])}
    assert z_scores(series, with_tested=True) == []
    assert z_scores(series, with_tested=False) == [("volume", 7 * DAY, 8 * DAY)]


def test_the_z_score_looks_back_14_days_and_flags_only_long_gaps():
    values = days([9000, *[99, 101] * 7, 10])
    assert z_scores({"volume": values, "gap": values}, with_tested=True) == [("volume", 15 * DAY, 16 * DAY)]


def test_anomaly_finds_most_faults_in_each_shape_of_tuning_history():
    counts = score(range(12))
    ours = counts[OURS, "all"]
    assert ours["found"] >= 0.85 * ours["faults"] > counts[DEFAULT, "all"]["found"] > 0
    assert ours["false"] == 0
