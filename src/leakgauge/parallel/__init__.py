"""Threads, executors, Dask, progress bars and random streams."""
