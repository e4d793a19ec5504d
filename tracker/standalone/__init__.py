"""The live tracker without a broker."""
