"""Writing a file so that readers see the old contents or the new, never a part."""

import errno
import os
import shutil
import uuid
from pathlib import Path

# Names such as /dev/stdout may lead to a file that the process has open, and must go on using.
_STREAM_FOLDERS = (Path("/dev"), Path("/dev/fd"))


def write_atomically(path: str | os.PathLike[str], contents: bytes | bytearray) -> None:
    """Where no new file can take the old one's name, this writes in place, as `open` would."""
    target = Path(path).expanduser()
    try:
        is_pipe_or_device = target.exists() and not target.is_file()
        if is_pipe_or_device or target.parent in _STREAM_FOLDERS:
            target.write_bytes(contents)
        else:
            _write_file(target.resolve(), contents)
    except OSError as error:
        # The error may name the draft, which means nothing to the user.
        error.filename = os.fspath(path)
        del error.filename2
        raise


def _write_file(target: Path, contents: bytes | bytearray) -> None:
    if target.exists():
        # A rename would replace a read-only file. Opening it raises the error that it should.
        target.open("ab").close()
    try:
        _replace(target, contents)
    except OSError as error:
        # The folder is read-only, the file is a mount point, or on Windows a reader has it open.
        cannot_rename = error.errno in (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY)
        if not (cannot_rename and target.exists()):
            raise
        target.write_bytes(contents)


def _replace(target: Path, contents: bytes | bytearray) -> None:
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    file = draft.open("xb")
    try:
        with file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
