"""The tutorial works as written, in a new environment that has nothing but the built wheel."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from support.pages import run_page
from support.sources import FOLDERS, ROOT


def test_tutorial(tmp_path):
    source, work = tmp_path / "source", tmp_path / "work"
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, source / folder)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, source]
    subprocess.run(build, check=True, cwd=tmp_path, stdout=subprocess.DEVNULL)
    shutil.rmtree(source)

    base_python = Path(sys.executable).resolve()
    (tools := tmp_path / "bin").mkdir()
    (tools / "python3").symlink_to(base_python)
    environment = {
        **{key: value for key, value in os.environ.items() if not key.startswith("PYTHON")},
        "PATH": os.pathsep.join([str(tools), os.defpath]),
        "XDSL_NN": str(next(tmp_path.glob("*.whl"))),
    }
    work.mkdir()
    run_page("docs/tutorial.md", work, environment)
