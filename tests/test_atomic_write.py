import errno
import os
from pathlib import Path

import pytest

from xgb_numba.atomic_write import write_atomically


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model").write_bytes(b"old")
    return tmp_path / "model"


def deny(monkeypatch, method, is_denied):
    """Permissions do not bind a superuser, so this stands in for them."""
    original = getattr(Path, method)

    def checked(self, *args, **kwargs):
        if is_denied(self, *args):
            raise PermissionError(errno.EACCES, "Permission denied", str(self))
        return original(self, *args, **kwargs)

    monkeypatch.setattr(Path, method, checked)


def test_a_read_only_file_is_left_alone(path, monkeypatch):
    deny(monkeypatch, "open", lambda file, mode="r": file == path and "r" not in mode)
    with pytest.raises(PermissionError, match="model"):
        write_atomically(path, b"new")
    assert path.read_bytes() == b"old"


def test_a_read_only_folder_takes_no_new_file_but_its_own_can_be_written(path, monkeypatch):
    deny(monkeypatch, "open", lambda file, *_: not file.exists())
    write_atomically(path, b"new")
    assert path.read_bytes() == b"new"
    with pytest.raises(PermissionError, match=r"other'$"):
        write_atomically(path.with_name("other"), b"new")


def test_a_file_that_cannot_be_renamed_over_is_written_in_place(path, monkeypatch):
    """Windows refuses the rename while a reader has the file open."""
    deny(monkeypatch, "replace", lambda *_: True)
    write_atomically(path, b"new")
    assert (path.read_bytes(), list(path.parent.iterdir())) == (b"new", [path])


def test_an_error_names_the_path_that_was_given(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.+model'$"):
        write_atomically(tmp_path / "absent" / "model", b"new")


@pytest.mark.skipif(os.name != "posix", reason="needs pipes, links and modes")
def test_a_pipe_a_link_and_a_mode_all_stay(path):
    os.mkfifo(pipe := path.with_name("pipe"))
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_atomically(pipe, b"new")
    assert (os.read(reader, 9), pipe.is_fifo()) == (b"new", True)
    os.close(reader)
    path.chmod(0o640)
    (link := path.with_name("link")).symlink_to(path)
    write_atomically(link, b"new")
    assert (link.is_symlink(), path.read_bytes(), path.stat().st_mode & 0o777) == (
        True,
        b"new",
        0o640,
    )


@pytest.mark.skipif(os.name != "posix" or not Path("/dev/fd").is_dir(), reason="needs /dev/fd")
def test_an_open_stream_keeps_its_file(path):
    with path.open("r+b") as file:
        write_atomically(f"/dev/fd/{file.fileno()}", b"new")
        assert os.pread(file.fileno(), 9, 0) == b"new"


def test_a_reader_may_have_the_file_open(path):
    with path.open("rb"):
        write_atomically(path, b"new")
    assert (path.read_bytes(), list(path.parent.iterdir())) == (b"new", [path])
