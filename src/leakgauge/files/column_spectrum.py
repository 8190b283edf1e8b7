"""A spectrum down a column, as spectrometers export it: counts, perhaps beside an axis."""

import numpy as np

from leakgauge.errors import InputError, listed, shown
from leakgauge.files import doubts
from leakgauge.files.sheet import Sheet, folded
from leakgauge.files.spectra import Spectrum, renumbered

COUNTS = ("counts", "count", "data")
HEADINGS = (*COUNTS, "channel", "energy")


def column_spectrum(sheet: Sheet, name: str, length: int) -> Spectrum:
    """The columns left of the counts are channels or energies, so they must rise."""
    as_rows = f"For a measurement in each row, give the header {name}[0] to {name}[{length - 1}]."
    if sheet.width == length > 1 and (sheet.header is None or len(sheet.rows) != length):
        raise InputError(
            sheet.path,
            f"has as many columns as {name} has channels, and no column {name}[0]. {as_rows} "
            "For a spectrum down a column, give the counts alone, or a header above them.",
        )
    own = _counts_column(sheet, name)
    if (items := sheet.find("item")) is not None and items != own:
        raise InputError(sheet.path, f"has a column 'item', and no {name}[0]. {as_rows}")
    sheet.check_complete()
    axes = list(range(own)) or list(range(1, min(2, sheet.width)))
    positions = [sheet.numbers(axis) for axis in axes]
    counts = sheet.numbers(own)
    for axis, values in zip(axes, positions, strict=True):
        if len(falls := np.flatnonzero(np.diff(values) <= 0)):
            raise InputError(
                sheet.place(int(falls[0]) + 1, axis),
                f"{shown(values[falls[0] + 1])} does not rise from the row above, as a spectrum's "
                "channel or energy does. Give one spectrum in rising order, and pass over any "
                f"settings with {sheet.layout.say('skip', None)}. {as_rows}",
            )
    if len(counts) != length:
        raise InputError(
            sheet.path,
            f"has {len(counts):,} rows of counts from row {sheet.lines[0]} on, and {name} has "
            f"{length:,} channels in the study. Give a spectrum with the study's binning, and pass "
            f"over any settings with {sheet.layout.say('skip', None)}. {as_rows}",
        )
    warnings = [*sheet.doubts, *doubts.of_ends(sheet), *doubts.of_gaps(sheet)]
    if ignored := [sheet.name(c) for c in range(sheet.width) if c != own and c not in axes]:
        warnings.append(f"{sheet.path}: these columns were ignored: {', '.join(ignored)}.")
    if positions and length > 1 and not (positions[0] % 1).any():
        steps = np.diff(positions[0])
        if (steps == 1).all() and positions[0][0] not in (0, 1):
            warnings.append(renumbered(sheet.path, int(positions[0][0])))
        elif np.median(steps) == 1 and (steps > 1).any():
            after = listed(positions[0][1:][steps > 1], 3)
            warnings.append(
                f"{sheet.path}: its first column skips to {after}. "
                "If channels are missing, those after them have moved down. Give every channel."
            )
    return Spectrum(counts, tuple(warnings))


def _counts_column(sheet: Sheet, name: str) -> int:
    for wanted in (name, *COUNTS):
        if (column := sheet.find(wanted)) is not None:
            return column
    last = folded(sheet.header[-1]) if sheet.header else ""
    is_axis = last.startswith(("channel", "energy"))
    if is_axis or (sheet.width > 2 and sheet.header and not last.startswith(COUNTS)):
        raise InputError(
            f"{sheet.path}, header row",
            f"has no column {name}[0], and none of counts: its columns are "
            f"{listed(sheet.header or ())}. For a spectrum down a column, call that one 'counts'.",
        )
    return sheet.width - 1
