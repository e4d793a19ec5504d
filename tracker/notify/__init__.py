"""Delivery of alerts. It only consumes them."""
