"""freshness-tracker: watches the age of data, not the exit code of jobs."""
