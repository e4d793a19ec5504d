"""The rules. No I/O and no clock: time is always an argument."""
