"""Example traffic and history."""
