"""The manual's examples run as written, and its links lead somewhere."""

import re
import shutil
from importlib import import_module
from importlib.util import find_spec

import pytest

from support.pages import ExampleFailed, matches, pages, prose, run_page, this_environment
from support.sources import FOLDERS, ROOT
from xdsl_nn.tools._generate_reference import reference

RUN_ELSEWHERE = ["docs/tutorial.md"]  # It installs packages: see test_tutorial.py.
COMPLAINTS = {
    r"No module named 'torch'|needs PyTorch": find_spec("torch"),
    r"No module named 'onnxruntime'|needs onnxruntime": find_spec("onnxruntime"),
    r"No module named 'iree'|iree-\S+ command not found": find_spec("iree"),
    r"needs Graphviz": shutil.which("dot"),
}


@pytest.mark.parametrize("page", [page for page in pages() if page not in RUN_ELSEWHERE])
def test_examples(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    try:
        run_page(page, tmp_path, this_environment())
    except ExampleFailed as failure:
        for complaint, installed in COMPLAINTS.items():
            if not installed and (found := re.search(complaint, failure.output)):
                pytest.skip(found[0])
        raise


def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", pages())
def test_links(page):
    text = re.sub(r"`[^`]*`", "", prose((ROOT / page).read_text()))
    for link in re.findall(r'(?:\]\(|src="|href=")([^)"\s]+)', text):
        if "://" in link:
            continue
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), f"{page}: {link} leads nowhere"
        assert not anchor or anchor in anchors(target), f"{page}: {link} names no heading"


def test_the_project_is_installed_by_path():
    """It is not on PyPI, where anyone could take the name."""
    sources = [path for path in ROOT.glob("[a-z]*/**/*.py") if "test" not in path.parts]
    for path in [*(ROOT / page for page in pages()), *sources]:
        assert not re.search(r"pip install[^\n]* ['\"]?xdsl[-_]nn(?![-\w/])", path.read_text()), (
            path
        )


@pytest.mark.parametrize(
    ("expected", "output", "same"),
    [
        ("a\n...\nd\n", "a\nb\nc\nd\n", True),
        ("a\n...\n", "a\n", True),
        ("a ...\n", "a b\n", True),
        ("a ...\n", "a b\nc\n", False),
        ("", "a\n", False),
        ("a\n", "a\nb\n", False),
        ("a\n...\nd\n", "a\nb\n d\n", False),
    ],
)
def test_output_is_compared_exactly(expected, output, same):
    assert matches(expected, output) == same


def test_the_dialect_reference_is_current():
    assert (ROOT / "docs" / "dialect.md").read_text() == reference(), "run `make docs`"


def test_the_map_names_paths_that_exist_and_every_package():
    table = (ROOT / "docs" / "architecture.md").read_text().partition("## Map")[2]
    first_column = "".join(re.findall(r"^\| (`.*?) \|", table.partition("\n## ")[0], re.MULTILINE))
    named = {ROOT / path for path in re.findall(r"`(.*?)`", first_column)}
    assert all(path.exists() for path in named)
    packages = [path.parent for folder in FOLDERS for path in ROOT.glob(f"{folder}/*/__init__.py")]
    assert all(any(path.is_relative_to(package) for path in named) for package in packages)


def test_the_limits_are_those_of_the_code():
    table = (ROOT / "docs" / "limits.md").read_text().partition("\n## ")[0]
    rows = [line.strip("| `").split(" | ") for line in table.splitlines() if line.endswith("` |")]
    assert len(rows) == table.count("\n| ") - 2
    for what, limit, _, constant in rows:
        module, _, name = constant.strip("`").rpartition(".")
        assert getattr(import_module(f"xdsl_nn.{module}"), name) == int(limit.replace(",", "")), (
            what
        )
