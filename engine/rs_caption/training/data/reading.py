"""Reads any mix of data sets, ready for training."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rs_caption.errors import InputError
from rs_caption.training.data import problems
from rs_caption.training.data.image import CaptionedImage, evenly
from rs_caption.training.data.listing import list_data, list_uncorrected
from rs_caption.training.data.splits import BORDER, SPLITS, TRAIN, VALIDATION, fill_split, keep_apart
from rs_caption.training.progress import Report


def read_data(
    locations: Sequence[Path], protocol: str = "official", report: Report | None = None, hold_out: bool = True
) -> list[CaptionedImage]:
    """Every image has captions and can be read. What is left out is logged first.

    Without `hold_out`, no split is made: an image that was given none is for training.
    """
    entries = list_data(_distinct(locations), protocol, hold_out)
    keep_apart(entries)
    problems.list_empty_captions(entries)
    problems.list_unused(entries)
    entries = [entry for entry in entries if entry.captions and entry.split in (*SPLITS, BORDER)]
    if not entries:
        raise InputError("No image has both a caption and a split to learn from. Check those columns.")
    lost = problems.unreadable([entry.image() for entry in entries], report)
    problems.list_lost(list(lost.values()), len(entries))
    entries = [entry for entry in entries if entry.key not in lost]
    if hold_out:
        fill_split(entries, VALIDATION, entries)  # its only image may have been lost
    return [entry.image() for entry in entries]


def uncorrected_tiles(locations: Sequence[Path], count: int) -> list[CaptionedImage]:
    """An even sample of the imagery round the corrections, without captions."""
    entries = [entry for location in _distinct(locations) for entry in list_uncorrected(location, count)]
    images = [replace(entry.image(), split=TRAIN, captions=()) for entry in evenly(entries, count)]
    lost = problems.unreadable(images)
    return [image for image in images if image.key not in lost]


def _distinct(locations: Sequence[Path]) -> list[Path]:
    return list({location.resolve(): location for location in locations}.values())
