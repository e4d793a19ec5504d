"""Injects faults into real workers on a real broker, and checks that each alert comes exactly once."""
