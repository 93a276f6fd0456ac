"""When the imagery was taken, where its metadata says so."""

import re
from datetime import UTC, datetime

from dateutil.parser import parse
from rasterio.io import DatasetReader

_KEYS = (
    "ACQUISITIONDATETIME",
    "ACQUISITION_DATETIME",
    "ACQUISITION_TIME",
    "ACQUISITION_DATE",
    "DATE_ACQUIRED",
    "ACQUIRED",
    "SENSING_TIME",
    "MPH_SENSING_START",
    "PRODUCT_START_TIME",
    "NITF_IDATIM",
    "EXIF_DATETIMEORIGINAL",
    "DATETIME",
)


def acquisition_time(dataset: DatasetReader) -> datetime | None:
    """A time with no zone is taken as UTC."""
    tags = {key.upper(): text for key, text in (dataset.tags() | dataset.tags(ns="IMAGERY")).items()}
    if "DATE_ACQUIRED" in tags:
        tags["DATE_ACQUIRED"] += " " + tags.get("SCENE_CENTER_TIME", "")
    # A program that signs a TIFF stamps it with the time of saving.
    keys = _KEYS if "TIFFTAG_SOFTWARE" in tags else (*_KEYS, "TIFFTAG_DATETIME")
    return next(filter(None, (_parse(tags[key].strip()) for key in keys if key in tags)), None)


def _parse(text: str) -> datetime | None:
    if not re.match(r"(19|20)\d\d[-:/]?\d\d[-:/]?\d\d|\d\d-[A-Za-z]{3}-\d{4}", text):
        return None  # 01/02/2024 is either of two days, and a bare year is no day at all
    try:
        moment = parse(re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", text))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
