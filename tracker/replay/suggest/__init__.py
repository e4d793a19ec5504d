"""Contracts that a history supports, each tried on that history."""
