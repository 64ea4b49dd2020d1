"""Runs the examples of a page of the manual, in order, in one folder.

- A fenced block that follows the line `<!-- file: NAME -->` is written to NAME.
- A `console` block has `$ command` lines, each followed by its exact output, in which a line `...`
  stands for any lines, and a final ` ...` for the rest of a line. A command may fail only if its
  output shows an error or a failure. The working folder and the environment carry over.
- The `python` blocks of a page run in one interpreter.
"""

import json
import os
import re
import subprocess
import sys
import textwrap
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from .sources import ROOT

_BLOCK = re.compile(
    r"^(?: *<!-- file: (?P<file>\S+) -->\n+)?(?P<indent> *)(?P<fence>`{3,})(?P<language>\S*)\n"
    r"(?P<text>.*?)^(?P=indent)(?P=fence)$",
    re.MULTILINE | re.DOTALL,
)
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
_INTERPRETER = """
import json, os, sys, traceback
replies = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
for line in sys.stdin:
    try:
        exec(compile(*json.loads(line), "exec"), globals())
        print(json.dumps(""), file=replies, flush=True)
    except Exception:
        print(json.dumps(traceback.format_exc()), file=replies, flush=True)
"""


class Block(NamedTuple):
    line: int
    file: str | None
    language: str
    text: str


class ExampleFailed(AssertionError):
    def __init__(self, where, output):
        super().__init__(f"{where}\n{output}")
        self.output = output


def pages():
    found = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/*.md")]
    return sorted(str(path.relative_to(ROOT)) for path in found)


def blocks(text):
    for match in _BLOCK.finditer(text):
        line = text.count("\n", 0, match.start("text")) + 1
        body = textwrap.dedent(match["text"]) if match["indent"] else match["text"]
        yield Block(line, match["file"], match["language"], body)


def prose(text):
    return _BLOCK.sub("", text)


def _line_pattern(line):
    if line.strip() == "...":
        return r"(?:.*\n)*?"
    return re.escape(line[:-3]) + r".*\n" if line.endswith(" ...") else re.escape(line) + r"\n"


def matches(expected, output):
    pattern = "".join(_line_pattern(line.rstrip()) for line in expected.rstrip().splitlines())
    lines = output.rstrip().splitlines()
    return re.fullmatch(pattern, "".join(f"{line.rstrip()}\n" for line in lines)) is not None


class Session(ExitStack):
    def __init__(self, folder, environment):
        super().__init__()
        self.folder, self.environment, self.interpreter = Path(folder), environment, None

    def shell(self, command, expected, where):
        state = self.folder / ".environment"
        script = f'{command}\nstatus=$?; env -0 > "$1"; exit $status'
        done = subprocess.run(
            ["bash", "-c", script, "bash", state],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        may_fail = re.search("error|fail|differ", expected, re.IGNORECASE)
        if not matches(expected, done.stdout) or (done.returncode and not may_fail):
            shown = (
                f"{where}: $ {command}\nexpected:\n{expected}got, with status {done.returncode}:"
            )
            raise ExampleFailed(shown, done.stdout)
        self.environment = dict(item.split("=", 1) for item in state.read_text().split("\0")[:-1])
        self.folder = Path(self.environment["PWD"])
        state.unlink()

    def python(self, block, page):
        if self.interpreter is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            command = ["python", "-c", _INTERPRETER]
            process = subprocess.Popen(command, cwd=self.folder, env=self.environment, **pipes)
            self.interpreter = self.enter_context(process)
        source = "\n" * (block.line - 1) + block.text
        print(json.dumps([source, str(ROOT / page)]), file=self.interpreter.stdin, flush=True)
        if error := json.loads(self.interpreter.stdout.readline() or '"the interpreter ended"'):
            raise ExampleFailed(f"{page}:{block.line}", error)


def this_environment():
    """The process's own, with the commands of this Python first."""
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    return {**os.environ, "PATH": path}


def run_page(page, folder, environment):
    with Session(folder, environment) as session:
        for block in blocks((ROOT / page).read_text()):
            if block.file:
                path = session.folder / block.file
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(block.text)
            elif block.language == "python":
                session.python(block, page)
            elif block.language == "console":
                assert block.text.startswith("$ "), f"{page}:{block.line}: expected a command"
                for command, expected in _COMMAND.findall(block.text):
                    session.shell(command, expected, f"{page}:{block.line}")
