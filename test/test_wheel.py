"""The wheel holds every source and data file, and works away from the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

from support.sources import FOLDERS, ROOT


def test_wheel(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in FOLDERS:
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    expected = {f"xdsl_nn/{p.relative_to(source)}" for p in source.rglob("*") if p.is_file()}
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, cwd=tmp_path, stdout=subprocess.DEVNULL)

    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if name.startswith("xdsl_nn/")} == expected
        wheel.extractall(site)

    code = (
        "import xdsl_nn.dialects.nn as nn; print(nn.__file__);"
        "from xdsl.tools.xdsl_opt import main; main()"
    )
    example = ROOT / "examples" / "accumulate.torchscript"
    command = [sys.executable, "-c", code, example, "-p", "fix-inplace", "-t", "torchscript"]
    environment = {**os.environ, "PYTHONPATH": str(site)}
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)
    assert printed.startswith(str(site))
    assert "aten::select_scatter" in printed and "aten::mul_" not in printed
