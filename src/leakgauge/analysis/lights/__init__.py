"""The parts of `barrier` and `apply`."""
