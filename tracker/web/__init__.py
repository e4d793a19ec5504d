"""The API, metrics and pages."""
