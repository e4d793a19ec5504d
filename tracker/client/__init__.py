"""Report runs and landings from a Python job. Needs only the standard library, and never raises."""

from tracker.client.reporting import Client, RunReport

__all__ = ["Client", "RunReport"]
