"""Spectrum files, through SandiaSpecUtils. Only the counts by channel are used."""

import hashlib
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from leakgauge import limits
from leakgauge.errors import InputError, needs_extra
from leakgauge.files.disk import decode
from leakgauge.numerics import Floats

PARSERS = {
    ".n42": "N42_2012",
    ".spe": "SpeIaea",
    ".cnf": "Cnf",
    ".chn": "Chn",
    ".spc": "Spc",
    ".pcf": "Pcf",
}
_CHN_HEADER_BYTES = 32
_BINARY_STARTS = (b"\xff\xff", b"\x01\0")  # of .chn, and of an .spc that is not text
_FIRST_CHANNEL = {".chn": 28, ".spc": 66}  # its offset in ORTEC's binary headers
_NUMBER = re.compile(r"\+?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_SPE_BLOCK = re.compile(r"(?i)[\r\n][ \t]*\$DATA:\s*([^\r\n$]*)([^$]*)")
_SPE_RANGE = re.compile(r"(\d{1,9})[ \t,]+(\d{1,9})")
_N42_BLOCK = re.compile(r"<!--.*?(?:-->|\Z)|<(?:\w+:)?ChannelData\b([^<>]*)>([^<]*)", re.DOTALL)
_N42_END = re.compile(r"</[\w:]*(RadInstrumentData|N42InstrumentData|Event)\s*>")


class Spectrum(NamedTuple):
    counts: Floats
    warnings: tuple[str, ...]


def read_spectrum(data: bytes, path: Path, index: int | None = None) -> Spectrum:
    """`index` counts the spectra in the file's order."""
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
    # SpecUtils reads a text format as far as it goes, and says nothing of the rest.
    starts, warnings = [0] * len(spectra), list[str]()
    if suffix == ".spe":
        spectra, starts = _checked_spe(data, path, spectra)
    elif suffix == ".n42":
        spectra, warnings = _checked_n42(data, path, spectra, index)
        starts = [0] * len(spectra)
    elif suffix in _FIRST_CHANNEL and data[:2] in _BINARY_STARTS:
        starts = [*struct.unpack_from("<H", data, _FIRST_CHANNEL[suffix])] * len(spectra)
    if (index is None and len(spectra) > 1) or (index or 0) >= len(spectra):
        raise InputError(
            path,
            f"holds {len(spectra)} spectra. In [data], pick one with {{ file = ..., index = N }}, "
            f"N from 0 to {len(spectra) - 1}; for observe, save each in a file of its own.",
        )
    counts = spectra[index or 0]
    if suffix == ".chn":  # SpecUtils sets the two channels at each end to zero
        counts = np.frombuffer(data, "<i4", len(counts), _CHN_HEADER_BYTES).astype(float)
    if not (np.isfinite(counts) & (counts >= 0)).all():
        raise _damaged(path, "some counts are negative or not numbers")
    if counts.max() > limits.SPECTRUM_COUNT:
        raise InputError(
            path,
            f"has a channel above {limits.SPECTRUM_COUNT:,} counts, which SandiaSpecUtils would "
            "round. Export the counts as CSV.",
        )
    if start := starts[index or 0]:
        warnings.append(renumbered(path, start))
    return Spectrum(counts, tuple(warnings))


def renumbered(path: Path, start: int) -> str:
    return (
        f"{path}: its channels start at {start}, and entries count from 0: entry [0] is channel "
        f"{start}. If the study goes by channel number, export the spectrum from channel 0."
    )


def _damaged(path: Path, fault: str) -> InputError:
    return InputError(path, f"the spectrum file is damaged: {fault}. Export it again.")


def _checked_spe(data: bytes, path: Path, spectra: list[Floats]) -> tuple[list[Floats], list[int]]:
    """The spectra in the file's order, and the first channel of each."""
    text = "\n" + data.replace(b"\0", b"").decode("latin-1").lstrip("\xef\xbb\xbf\xfe\xff")
    read, found, starts = {_key(counts): counts for counts in spectra}, [], []
    blocks = _SPE_BLOCK.findall(text)
    for heading, block in blocks:
        counts, ends = _numbers(block, path), _SPE_RANGE.match(heading)
        first, last = map(int, ends.groups()) if ends else (0, len(counts) - 1)
        if not ends and not re.fullmatch(rf"\D*|{len(counts)}\s*", heading):
            raise _damaged(path, "its $DATA block does not start with a range of channels")
        if (declared := last - first + 1) != len(counts):
            raise _damaged(path, f"it declares {declared:,} channels, and holds {len(counts):,}")
        if _key(counts) in read:
            found.append(read[_key(counts)])
            starts.append(first)
    if len(found) < max(len(blocks), len(spectra)):
        fault = f"only {len(found)} of its {len(blocks)} $DATA blocks can be read as a spectrum"
        raise _damaged(path, fault)
    return found[: len(spectra)], starts


def _checked_n42(
    data: bytes, path: Path, spectra: list[Floats], index: int | None
) -> tuple[list[Floats], list[str]]:
    """The spectra in the file's order, where SpecUtils sorts by time, kind and detector."""
    text = decode(data.rstrip(b"\0") if data[:1] == b"<" else data, path)
    if not _N42_END.search(text[-10_000:]):
        raise _damaged(path, "it is cut off before its closing tag")
    places: dict[bytes, list[int]] = {}
    blocks = [(about, block) for about, block in _N42_BLOCK.findall(text) if block.strip()]
    lists = set()  # a single number is a gross count, and no spectrum
    for place, (about, block) in enumerate(blocks):
        counts = _numbers(block, path)
        if "countedzero" in about.casefold():
            counts = _expanded(counts, path)
        places.setdefault(_key(counts), []).append(place)
        lists |= {place} if len(counts) > 1 else set()
    unread = {key: iter(found) for key, found in places.items()}
    order = [next(unread.get(_key(counts), iter(())), len(blocks)) for counts in spectra]
    warnings = []
    if (lists - set(order) or len(blocks) in order) and max(len(lists), len(spectra)) > 1:
        own = sorted(order)[min(index or 0, len(order) - 1)]
        which = f"number {own + 1}" if own < len(blocks) else "none"
        warnings.append(
            f"{path}: has {len(blocks)} lists of channel data, which were read as {len(spectra)} "
            f"spectra. The one used is {which} of them. To be sure of it, export it alone."
        )
    return [spectra[n] for n in np.argsort(order, kind="stable")], warnings


def _numbers(block: str, path: Path) -> Floats:
    words = block.replace(",", " ").split()
    if bad := next((word for word in words if not _NUMBER.fullmatch(word)), None):
        raise _damaged(path, f"{bad[:20]!r} stands among its counts")
    return np.array(words, float)


def _expanded(packed: Floats, path: Path) -> Floats:
    """In CountedZeroes, a 0 is followed by the number of zeros."""
    repeats, place = np.ones(len(packed)), -1
    for zero in np.flatnonzero(packed[:-1] == 0).tolist():
        if zero > place:
            place = zero + 1
            repeats[zero], repeats[place] = packed[place], 0
    if repeats.sum() > limits.SPECTRUM_CHANNELS:
        raise _damaged(path, f"it counts more than {limits.SPECTRUM_CHANNELS:,} channels")
    return np.repeat(packed, repeats.astype(int))


def _key(counts: Floats) -> bytes:
    """Equal for the same counts, though SpecUtils rounds them to single precision."""
    return hashlib.sha256(counts.clip(0, 1e30).astype(np.float32).tobytes()).digest()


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
