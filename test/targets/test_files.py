"""Output replaces a file only when it is complete."""

import errno
import os
import stat

import pytest

from xdsl_nn.dialects.diagnostics import OutputDiagnostic
from xdsl_nn.frontends import load
from xdsl_nn.targets import save
from xdsl_nn.targets.files import replacing, write_text_file


@pytest.mark.parametrize(
    ("failure", "seen"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "full"), OutputDiagnostic)],
)
def test_failure_keeps_the_old_file(tmp_path, failure, seen):
    path = tmp_path / "out.mlir"
    path.write_text("old")
    with pytest.raises(seen), replacing(path) as draft:
        draft.write_text("half")
        raise failure
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_link_is_replaced_and_permissions_are_kept(tmp_path):
    blob, link = tmp_path / "blob", tmp_path / "link"
    blob.write_text("old")
    blob.chmod(0o640)
    link.symlink_to(blob)
    write_text_file(link, "new")
    assert (blob.read_text(), link.read_text()) == ("old", "new")
    assert stat.S_IMODE(link.stat().st_mode) == 0o640


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_text_file(pipe, "through")
    assert os.read(reader, 100) == b"through" and pipe.is_fifo()
    os.close(reader)


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(OutputDiagnostic, match="Is a directory"):
        write_text_file(tmp_path, "text")


def test_save_needs_a_known_extension(tmp_path):
    with pytest.raises(OutputDiagnostic, match="cannot tell the format"):
        save(load("graph():\n  return ()\n"), tmp_path / "out.bin")
