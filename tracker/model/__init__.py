"""Events, contracts and alerts as typed values."""
