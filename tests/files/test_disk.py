"""Writing over what is there already."""

import errno
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from leakgauge.errors import InputError
from leakgauge.files.disk import check_writable, write_whole

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs modes, links and pipes")


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old").write_bytes(b"old and long")
    return tmp_path / "old"


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o400])
def test_a_file_keeps_its_permissions_and_gets_a_new_date(old, mode):
    os.utime(old, (0, 0))
    old.chmod(mode)
    write_whole(old, b"new")
    assert (old.read_bytes(), stat.S_IMODE(old.stat().st_mode)) == (b"new", mode)
    assert old.stat().st_mtime > 0
    assert list(old.parent.iterdir()) == [old]


def test_a_new_file_has_the_usual_permissions(old):
    write_whole(old.with_name("new"), b"new")
    assert old.with_name("new").stat().st_mode == old.stat().st_mode


@pytest.mark.parametrize("name", ["old", "not there yet"])
def test_a_symbolic_link_is_written_through(old, name):
    link = old.with_name("link")
    link.symlink_to(name)
    check_writable(link)
    write_whole(link, b"new")
    assert link.is_symlink()
    assert old.with_name(name).read_bytes() == b"new"


def test_a_file_keeps_its_other_names(old):
    os.link(old, old.with_name("other"))
    write_whole(old, b"new")
    assert old.with_name("other").read_bytes() == b"new"


def test_a_pipe_is_written_into_and_a_failure_leaves_it_there(tmp_path, monkeypatch):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_whole(pipe, b"new")
    assert os.read(reader, 9) == b"new"
    os.close(reader)
    monkeypatch.setattr(Path, "write_bytes", no_room)
    with pytest.raises(InputError, match=r"pipe: cannot be written \(No space"):
        write_whole(pipe, b"new")
    assert pipe.is_fifo()


def no_room(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_failure_leaves_the_old_file_whole(old, monkeypatch):
    monkeypatch.setattr(os, "replace", no_room)
    with pytest.raises(InputError, match="No space left"):
        write_whole(old, b"new")
    assert [path.read_bytes() for path in old.parent.iterdir()] == [b"old and long"]


def test_the_file_that_takes_standard_output_is_written_in_turn(old):
    program = (
        "import sys, pathlib; from leakgauge.files.disk import write_whole;"
        "print(1); write_whole(pathlib.Path(sys.argv[1]), b'2'); print(3)"
    )
    with old.open("wb") as output:
        subprocess.run([sys.executable, "-c", program, old], stdout=output, check=True)
    assert old.read_bytes() == b"1\n23\n"


def test_a_link_that_leads_nowhere_is_refused(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "lost").symlink_to("no folder/file")
    with pytest.raises(InputError, match="loop: cannot be written"):
        write_whole(tmp_path / "loop", b"new")
    with pytest.raises(InputError, match="lost: cannot be written"):
        check_writable(tmp_path / "lost")
