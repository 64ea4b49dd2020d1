"""Finding graph text in what people paste: prose, logs, terminals and web pages."""

import re

from ...dialects.core.origins import SourceFile
from ...dialects.diagnostics import InputDiagnostic
from ...dialects.nn import Origin
from ..detection import GRAPH_HEADER, NODE_MARK

STRING = r'"(?:[^"\\]|\\.)*+"'

_ODD_SPACES = "\t\xa0\udca0\u2002\u2003\u2007\u2009\u202f\u3000"
_INVISIBLE = re.compile(r"\x1b\[[\d;]*[mK]|[\ufeff\u200b]")
_ODD_SPACE = re.compile(rf"({STRING}?)|[{_ODD_SPACES}]")
_COMMENT_MARKS = ("#", "//")
_GRAPH_LINE = re.compile(r"\s*(?:%|= |return\b)")
_REPR = re.compile(r"""(?m)(['"])(graph\(.*\\n *return \(.*\\n)\1""")


def _plain_spaces(line: str) -> str:
    return _ODD_SPACE.sub(lambda found: found[1] or " ", line)


def _unescape(found: re.Match[str]) -> str:
    """Graph text that was shown as a Python string, with `\\n` for its line ends."""
    return re.sub(r"""\\([n\\'"])""", lambda m: "\n" if m[1] == "n" else m[1], found[2])


class Lines:
    """A cursor over the lines of a file that drops blank lines, comments and log prefixes."""

    def __init__(self, text: str, name: str) -> None:
        if "\r" in text:
            text = re.sub(r"\r*\n|\r", "\n", text)
        if "\x1b" in text or not text.isascii():
            text = _INVISIBLE.sub("", text)
        if ")\\n" in text:
            text = _REPR.sub(_unescape, text)
        self.file = SourceFile(name, text)
        self.lines = text.split("\n")
        if any(space in text for space in _ODD_SPACES):
            self.lines = [_plain_spaces(line) for line in self.lines]
        self.number = 0
        """The number of the line that was read last, counted from 1."""
        self.column = 1
        """Where the content of that line starts."""
        self._prefix: re.Pattern[str] | None = None
        self._headers = self._find_headers()

    def _find_headers(self) -> list[tuple[int, int]]:
        """The index and offset of each `graph(`, last first; those in comments if no other."""
        found = [
            (index, header.start())
            for index, line in enumerate(self.lines)
            if "graph" in line and (header := GRAPH_HEADER.search(line))
        ]
        live = [at for at in found if not self.lines[at[0]].lstrip().startswith(_COMMENT_MARKS)]
        if not found:
            raise self._no_graph()
        return (live or found)[::-1]

    def _no_graph(self) -> InputDiagnostic:
        for index, line in enumerate(self.lines):
            if NODE_MARK.search(line) and not line.lstrip().startswith(_COMMENT_MARKS):
                at = Origin((), self.file, index + 1, len(line) - len(line.lstrip()) + 1)
                return InputDiagnostic("this is part of a graph: its `graph(` line is missing", at)
        message = "expected `graph(`, as `print(module.inlined_graph)` writes it"
        return InputDiagnostic(message, Origin((), self.file, 1, 1))

    def next_graph(self) -> str | None:
        """Skip to the next `graph(`, and give its line from there."""
        while self._headers:
            index, offset = self._headers.pop()
            if index >= self.number:
                self.number, self.column = index + 1, offset + 1
                self._learn_prefix(self.lines[index][:offset])
                return self.lines[index][offset:].rstrip()
        return None

    def _learn_prefix(self, before: str) -> None:
        """The text before `graph(` is a log prefix, as far as the next line repeats it."""
        self._prefix = None
        following = next((line for line in self.lines[self.number :][:4] if line.strip()), "")
        if _GRAPH_LINE.match(following):
            return
        pattern = ""
        for token in re.findall(r"\d+|[A-Za-z]+|[^\s%]", before[:200]):
            longer = pattern + r"\s*+" + (r"\d++" if token.isdecimal() else re.escape(token))
            if not re.match(longer, following):
                break
            pattern = longer
        self._prefix = re.compile(pattern) if pattern else None

    def next(self) -> str | None:
        """The next line that has content, stripped; None at the end of the file."""
        lines, number = self.lines, self.number
        while number < len(lines):
            line = lines[number].rstrip()
            number += 1
            prefix = self._prefix and self._prefix.match(line)
            content = (line[prefix.end() :] if prefix else line).lstrip()
            if content and not content.startswith(_COMMENT_MARKS):
                self.number, self.column = number, len(line) - len(content) + 1
                return content
        return None

    def peek(self) -> str:
        position = self.number, self.column
        line = self.next()
        self.number, self.column = position
        return line or ""

    def here(self) -> Origin:
        return Origin((), self.file, self.number, self.column)

    def error(self, message: str) -> InputDiagnostic:
        return InputDiagnostic(message, self.here())


def pointing_at(origin: Origin, text: str) -> Origin:
    """`origin`, moved along its line to where `text` stands."""
    line = origin.file.line(origin.line) if isinstance(origin.file, SourceFile) else ""
    whole = rf"(?<![\w.]){re.escape(text)}(?![\w.])"
    found = re.compile(whole).search(line, max(origin.column - 1, 0))
    return origin._replace(column=found.start() + 1) if found else origin
