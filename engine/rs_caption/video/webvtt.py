"""Timed sentences as WebVTT, which video players show as subtitles."""

import html
from collections.abc import Iterable, Iterator


def webvtt(cues: Iterable[tuple[float, float, str]]) -> Iterator[bytes]:
    """The file, a cue at a time. The header waits for the first, so that a failure writes nothing."""
    header = "WEBVTT\n"
    for start, end, text in cues:
        first = round(1000 * start)
        last = max(round(1000 * end), first + 1)  # a cue must end after it starts
        line = html.escape(" ".join(text.split()), quote=False)
        yield f"{header}\n{_timestamp(first)} --> {_timestamp(last)}\n{line}\n".encode()
        header = ""


def _timestamp(milliseconds: int) -> str:
    minutes, rest = divmod(milliseconds, 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{rest / 1000:06.3f}"
