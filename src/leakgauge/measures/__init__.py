"""The formulas, one measure to a file. Eq. 27 is in `learning`."""
