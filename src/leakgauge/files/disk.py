"""Read and write whole files, with errors that say what to do."""

import os
import secrets
from pathlib import Path

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError, suggest

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_bytes(path: Path, most: int) -> bytes:
    try:
        with path.open("rb") as file:
            size = path.stat().st_size  # 0 for a pipe, hence the bounded read
            data = file.read(most + 1) if size <= most else b""
    except FileNotFoundError:
        files = filter(Path.is_file, path.parent.glob("*"))
        nearby = [file.name for file in files if path.suffix.lower() in ("", file.suffix.lower())]
        advice = suggest(path.name, sorted(nearby)) if nearby else "Check the path."
        raise InputError(str(path), f"there is no such file. {advice}") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(str(path), f"cannot be read ({reason}). Name a readable file.") from None
    check_size(path, max(size, len(data)), most)
    return data


def check_size(path: Path, size: int, most: int) -> None:
    if size > most:
        raise TooLargeError(str(path), f"is larger than the limit of {most // 10**6} MB. Trim it.")


def check_cells(path: Path, cells: int) -> None:
    if cells > limits.TABLE_CELLS:
        raise TooLargeError(
            str(path), f"has more cells than the limit of {limits.TABLE_CELLS:,}. Trim it."
        )


def decode(data: bytes, path: Path) -> str:
    from charset_normalizer import from_bytes

    # Judged on one byte, no text looks odd, so valid UTF-8 is never passed over for cp1252.
    match = from_bytes(data, steps=1, chunk_size=1, threshold=1.0, cp_isolation=_ENCODINGS).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError(str(path), "is not text that can be read. Save it as UTF-8.")
    return text.removeprefix("\ufeff")


def write_whole(path: Path, data: bytes) -> None:
    """Readers see the old file or the new one, never a part."""
    partial = path.parent / f".{path.name[:100]}.{secrets.token_hex(4)}.part"
    try:
        try:
            partial.write_bytes(data)
            os.replace(partial, path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            str(path), f"cannot be written ({error.strerror}). Name a file in a writable folder."
        ) from None


def check_writable(path: Path) -> None:
    """Fail before the work, not after it."""
    if path.is_dir() or not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
        raise InputError(str(path), "cannot be written. Name a file in a writable folder.")
