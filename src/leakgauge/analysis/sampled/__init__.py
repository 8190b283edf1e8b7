"""The parts of `estimate`."""
