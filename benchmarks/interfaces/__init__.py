"""Whole-process timings of the commands, and of the HTTP interface."""
