"""The entry point: exit 0, 2 on bad input with one message, 1 on a closed pipe, 130 on Ctrl-C."""

import gc
import io
import os
import sys


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    gc.disable()  # collecting while the libraries load would take a fifth of the start-up
    try:
        _run()
    except KeyboardInterrupt:  # while the libraries were still being imported
        sys.exit(130)


def _run() -> None:
    import leakgauge.analysis.request  # noqa: F401
    from leakgauge.caller import speaking_in_flags
    from leakgauge.cli.commands import app
    from leakgauge.errors import InputError
    from leakgauge.results.table import printable

    gc.freeze()
    gc.enable()
    try:
        try:
            with speaking_in_flags():
                app(prog_name="leakgauge")
        finally:
            print(end="", flush=True)  # at exit it would be too late to report a failure
    except InputError as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    except MemoryError:
        print("error: out of memory. Use fewer values, cases, rows or --jobs.", file=sys.stderr)
        sys.exit(2)
    except OSError as error:  # files that are named raise InputError
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python tries the rest again at exit
        if isinstance(error, BrokenPipeError):
            sys.exit(1)
        print(
            f"error: {error.filename or 'standard output'}: cannot be written ({error.strerror}). "
            "Free some space, or send it elsewhere.",
            file=sys.stderr,
        )
        sys.exit(2)
    except SystemExit as stop:
        if stop.code == 130:  # do not wait for threads to finish their blocks
            os._exit(130)
        raise
