"""Read and write whole files, with errors that say what to do."""

import os
import secrets
import shutil
import stat
import sys
from contextlib import suppress
from pathlib import Path

from leakgauge import limits
from leakgauge.errors import InputError, TooLargeError, shown, suggest

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def as_path(given: object) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise InputError("path", f"is {shown(given)}. Give the name of a file.")
    return Path(given)


def read_bytes(path: Path, most: int) -> bytes:
    try:
        with path.open("rb") as file:
            size = path.stat().st_size  # 0 for a pipe, hence the bounded read
            data = file.read(most + 1) if size <= most else b""
    except FileNotFoundError:
        files = filter(Path.is_file, path.parent.glob("*"))
        nearby = [file.name for file in files if path.suffix.lower() in ("", file.suffix.lower())]
        advice = suggest(path.name, sorted(nearby)) if nearby else "Check the path."
        raise InputError(path, f"there is no such file. {advice}") from None
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(path, f"cannot be read ({reason}). Name a readable file.") from None
    check_size(path, max(size, len(data)), most)
    return data


def check_size(path: Path, size: int, most: int) -> None:
    if size > most:
        raise TooLargeError(path, f"is larger than the limit of {most // 10**6} MB. Trim it.")


def check_cells(path: Path, cells: int) -> None:
    if cells > limits.TABLE_CELLS:
        raise TooLargeError(
            path, f"has more cells than the limit of {limits.TABLE_CELLS:,}. Trim it."
        )


def decode(data: bytes, path: Path) -> str:
    from charset_normalizer import from_bytes

    # Judged on one byte, no text looks odd, so valid UTF-8 is never passed over for cp1252.
    match = from_bytes(data, steps=1, chunk_size=1, threshold=1.0, cp_isolation=_ENCODINGS).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError(path, "is not text that can be read. Save it as UTF-8.")
    return text.removeprefix("\ufeff")


def write_whole(path: Path, data: bytes) -> None:
    """Readers see the old file or the new one, never a part, wherever it can be replaced."""
    try:
        old = _status(path)
        target = Path(os.path.realpath(path))
        if old is not None and (stream := _stream_of(old)) is not None:
            sys.stdout.flush()
            with open(stream, "wb", closefd=False) as file:  # at the stream's own position
                file.write(data)
        elif old is None or _is_replaceable(target, old):
            _replace(target, data, old)
        else:
            path.write_bytes(data)
    except (OSError, ValueError) as error:
        raise _unwritten(path, error) from None


def write_new(path: Path, data: bytes, mode: int) -> None:
    """Never over a file, and for no more readers than `mode` allows."""
    try:
        path.touch(mode, exist_ok=False)
    except (OSError, ValueError) as error:
        raise _unwritten(path, error) from None
    try:
        write_whole(path, data)
    except BaseException:
        path.unlink()
        raise


def _unwritten(path: Path, error: Exception) -> InputError:
    reason = getattr(error, "strerror", None) or error
    advice = "Name a file in a writable folder with room."
    return InputError(path, f"cannot be written ({reason}). {advice}")


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None


def _stream_of(file: os.stat_result) -> int | None:
    """/dev/stdout is a plain file when the shell sends output to one."""
    for stream in (1, 2):
        with suppress(OSError):  # it may be closed
            if os.path.samestat(file, os.fstat(stream)):
                return stream
    return None


def _is_replaceable(target: Path, old: os.stat_result) -> bool:
    """Not a device or a pipe, nor a file that would lose its other names or its owner."""
    is_ours = (
        os.name != "posix"
        or os.geteuid() == 0
        or (old.st_uid == os.geteuid() and old.st_gid in (os.getegid(), *os.getgroups()))
    )
    is_plain = stat.S_ISREG(old.st_mode) and old.st_nlink == 1
    return is_plain and is_ours and os.access(target.parent, os.W_OK)


def _replace(target: Path, data: bytes, old: os.stat_result | None) -> None:
    partial = target.parent / f".{target.name[:50]}.{secrets.token_hex(4)}.part"
    try:
        partial.touch(0o666 if old is None else 0o600, exist_ok=False)
        with partial.open("wb") as file:
            if old is not None:  # before the data, which may be as sensitive as the old
                if os.name == "posix":
                    with suppress(PermissionError):  # on file systems without owners
                        os.chown(partial, old.st_uid, old.st_gid)
                shutil.copystat(target, partial)
            file.write(data)
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Fail before the work, not after it."""
    folder = os.path.dirname(os.path.realpath(path))
    can_create = os.path.isdir(folder) and os.access(folder, os.W_OK)
    if os.path.isdir(path) or not (can_create or os.access(path, os.W_OK)):
        raise InputError(path, "cannot be written. Name a file in a writable folder.")
