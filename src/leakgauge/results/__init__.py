"""Frozen rows, and their tables, JSON, CSV and plots. Nothing here computes a measure."""
