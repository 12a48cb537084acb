"""What the user can mend."""

from collections.abc import Collection


class BadInput(ValueError):
    """The user's input is at fault. Every rank raises it alike, and the program exits with 2."""


def require_among(value: str, words: Collection[str]) -> None:
    if value not in words:
        raise BadInput(f"{value!r} is not one of {', '.join(words)}")
