"""Checks from where the reader stands. They only produce events."""
