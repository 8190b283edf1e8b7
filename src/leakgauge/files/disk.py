"""Read and write whole files, with errors that say what to do."""

import os
import secrets
from pathlib import Path

from leakgauge.errors import InputError, TooLargeError, suggest


def read_bytes(path: Path, most: int) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(most + 1) if path.stat().st_size <= most else None
    except FileNotFoundError:
        nearby = [p.name for p in path.parent.glob("*") if p.suffix.lower() == path.suffix.lower()]
        advice = suggest(path.name, sorted(nearby)) if nearby else "Check the path."
        raise InputError(str(path), f"there is no such file. {advice}") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(str(path), f"cannot be read ({reason}). Name a readable file.") from None
    if data is None or len(data) > most:
        raise TooLargeError(str(path), f"is larger than the limit of {most // 10**6} MB. Trim it.")
    return data


def decode(data: bytes, path: Path) -> str:
    from charset_normalizer import from_bytes

    match = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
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
