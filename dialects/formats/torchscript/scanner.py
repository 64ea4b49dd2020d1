"""The base of the small readers of PyTorch's types, schemas and literals."""

import re


class Scanner:
    """A text, and the position up to which it has been read."""

    def __init__(self, text: str, position: int = 0) -> None:
        self.text = text
        self.position: int = position

    def take(self, token: str) -> bool:
        """Skip spaces, and then `token` if it is next."""
        while self.text.startswith(" ", self.position):
            self.position += 1
        found = self.text.startswith(token, self.position)
        self.position += len(token) * found
        return found

    def match(self, regex: re.Pattern[str]) -> re.Match[str] | None:
        if found := regex.match(self.text, self.position):
            self.position = found.end()
        return found
