"""Writing a file so that a failure never leaves half of it."""

import os
import stat
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..dialects.diagnostics import OutputDiagnostic

_DESCRIPTOR_FOLDERS = ("/dev/fd", "/proc/self/fd")
_STANDARD_STREAMS = ("/dev/stdout", "/dev/stderr")


def is_stream(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a device, a pipe or an open descriptor: written to, but never replaced."""
    name = os.path.abspath(path)
    if name in _STANDARD_STREAMS or os.path.dirname(name) in _DESCRIPTOR_FOLDERS:
        return True
    return os.path.exists(name) and not (os.path.isfile(name) or os.path.isdir(name))


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Generator[Path]:
    """Give an empty file to write, which becomes `path` only if the block ends normally.

    It has the extension of `path`, and is in the same folder unless `path` is a stream.
    """
    drafting = _through_stream if is_stream(path) else _by_rename
    with write_errors(path), drafting(Path(path)) as draft:
        yield draft


@contextmanager
def write_errors(path: str | os.PathLike[str]) -> Generator[None]:
    """Report a failure of the file system as an error about `path`."""
    try:
        yield
    except BrokenPipeError:
        raise OutputDiagnostic("cannot write: the pipe was closed", os.fspath(path)) from None
    except OSError as error:
        cause = error.strerror or error
        raise OutputDiagnostic(f"cannot write: {cause}", os.fspath(path)) from None


@contextmanager
def _by_rename(path: Path) -> Generator[Path]:
    """A link is itself replaced: what it leads to may be a blob that a download cache shares."""
    if path.is_dir() or not path.is_symlink():
        with suppress(FileNotFoundError):
            os.close(os.open(path, os.O_WRONLY))  # A rename would not respect a read-only file.
    draft = path.with_name(f".nn-{os.urandom(6).hex()}{path.suffix}")
    try:
        draft.touch(exist_ok=False)
        with suppress(FileNotFoundError):
            draft.chmod(stat.S_IMODE(path.stat().st_mode) | stat.S_IRUSR | stat.S_IWUSR)
        yield draft
        os.replace(draft, path)
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def _through_stream(path: Path) -> Generator[Path]:
    import shutil
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        draft = Path(folder, path.name)
        draft.touch()
        yield draft
        with open(draft, "rb") as source, open(path, "ab") as stream:
            shutil.copyfileobj(source, stream)


def write_text_file(path: str | os.PathLike[str], text: str) -> None:
    with replacing(path) as draft:
        draft.write_bytes(text.encode("utf-8", "surrogateescape"))
