"""Errors whose message is meant for the user."""


class UserError(Exception):
    """Bad usage or bad input. Commands print the message and exit 2."""


class RefusedError(Exception):
    """An event is past a limit, and has changed nothing."""
