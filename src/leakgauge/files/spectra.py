"""Spectrum files, through SandiaSpecUtils. Only the counts by channel are used."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from leakgauge.errors import InputError, needs_extra
from leakgauge.files.disk import decode
from leakgauge.numerics import Array

PARSERS = {
    ".n42": "N42_2012",
    ".spe": "SpeIaea",
    ".cnf": "Cnf",
    ".chn": "Chn",
    ".spc": "Spc",
    ".pcf": "Pcf",
}
_CHN_HEADER_BYTES = 32
_NUMBER = re.compile(r"\+?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def read_spectrum(data: bytes, path: Path, index: int | None = None) -> Array:
    with needs_extra("spectra", str(path)):
        import SpecUtils
    file, suffix = SpecUtils.SpecFile(), path.suffix.lower()
    try:
        with _silenced():
            file.loadFile(str(path), getattr(SpecUtils.ParserType, PARSERS[suffix]))
    except RuntimeError:
        raise _damaged(path, f"it cannot be parsed as {suffix}") from None
    spectra = [
        np.array(m.gammaCounts(), float) for m in file.measurements() if m.numGammaChannels()
    ]
    if not spectra:
        raise _damaged(path, "it holds no spectrum")
    if fault := _fault(data, path, len(spectra[0])):
        raise _damaged(path, fault)
    if (index is None and len(spectra) > 1) or (index or 0) >= len(spectra):
        raise InputError(
            str(path),
            f"holds {len(spectra)} spectra. In [data], pick one with {{ file = ..., index = N }}, "
            f"N from 0 to {len(spectra) - 1}; for observe, save each in a file of its own.",
        )
    counts = spectra[index or 0]
    if suffix == ".chn":  # SpecUtils sets the two channels at each end to zero
        counts = np.frombuffer(data, "<i4", len(counts), _CHN_HEADER_BYTES).astype(float)
    if not (np.isfinite(counts) & (counts >= 0)).all():
        raise _damaged(path, "some counts are negative or not numbers")
    if counts.max() > 2**24:
        raise InputError(
            str(path),
            "has a channel above 16,777,216 counts, which SandiaSpecUtils would round. "
            "Export the counts as CSV.",
        )
    return counts


def _damaged(path: Path, fault: str) -> InputError:
    return InputError(str(path), f"the spectrum file is damaged: {fault}. Export it again.")


def _fault(data: bytes, path: Path, channels: int) -> str | None:
    """SpecUtils reads a text format as far as it goes, and says nothing of the rest."""
    blocks: list[str] = []
    if path.suffix.lower() == ".spe":
        if found := re.search(r"\$DATA:\s*(\d+)[ \t,]+(\d+)([^$]*)", data.decode("latin-1")):
            declared, blocks = int(found[2]) - int(found[1]) + 1, [found[3]]
            if not channels == len(found[3].replace(",", " ").split()) == declared:
                return f"it declares {declared:,} channels, and {channels:,} could be read"
    elif path.suffix.lower() == ".n42":
        text = decode(data.rstrip(b"\0") if data[:1] == b"<" else data, path)
        if not re.search(
            r"</[\w:]*(RadInstrumentData|N42InstrumentData|Event)\s*>", text[-10_000:]
        ):
            return "it is cut off before its closing tag"
        blocks = re.findall(r"<(?:\w+:)?ChannelData\b[^<>]*>([^<]*)", text)
    words = (word for block in blocks for word in block.replace(",", " ").split())
    bad = next((word for word in words if not _NUMBER.fullmatch(word)), None)
    return bad and f"{bad[:20]!r} stands among its counts"


@contextmanager
def _silenced() -> Iterator[None]:
    """SpecUtils prints from C++, below the reach of sys.stdout and sys.stderr."""
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        with open(os.devnull, "w") as nowhere:
            for stream in saved:
                os.dup2(nowhere.fileno(), stream)
        yield
    finally:
        for stream, copy in saved.items():
            os.dup2(copy, stream)
            os.close(copy)
