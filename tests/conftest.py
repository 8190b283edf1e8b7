import io
import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from hypothesis import settings

from leakgauge.cli.main import main

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Run `leakgauge` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        out, err, argv = io.StringIO(), io.StringIO(), ["leakgauge", *map(os.fspath, arguments)]
        with (
            patch.object(sys, "argv", argv),
            redirect_stdout(out),
            redirect_stderr(err),
            pytest.raises(SystemExit) as stop,
        ):
            main()
        return SimpleNamespace(code=stop.value.code, out=out.getvalue(), err=err.getvalue())

    return run
