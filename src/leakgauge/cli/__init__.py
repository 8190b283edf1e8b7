"""The `leakgauge` command: parse the arguments, call one function, print."""
