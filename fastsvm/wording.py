"""The user's own text, and counts, as they stand in messages."""

from collections.abc import Sequence


def quoted(text: object, limit: int = 60) -> str:
    """In quotes, cut short, and with control characters spelt out, so that it cannot steer a terminal."""
    text = str(text)
    return repr(text if len(text) <= limit else text[: limit - 3] + "...")


def listed(texts: Sequence[object], limit: int = 20) -> str:
    shown = ", ".join(map(quoted, texts[:limit]))
    return shown if len(texts) <= limit else f"{shown} and {len(texts) - limit:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
