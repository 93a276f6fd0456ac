"""A video as frames, and timed sentences as WebVTT. Only `frames` needs PyAV."""

from pathlib import Path

_SUFFIXES = {
    *(".3gp", ".avi", ".flv", ".lrf", ".lrv", ".m2ts", ".m4v", ".mkv", ".mov"),
    *(".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv"),
}


def is_video(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES
