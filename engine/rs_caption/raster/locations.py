"""Where a raster is: the name that GDAL opens, and the name that is safe to show."""

import os
import re
from pathlib import Path

Location = str | os.PathLike[str]

RASTER_SUFFIXES = frozenset(
    {".tif", ".tiff", ".gtiff", ".btf", ".jp2", ".j2k", ".jpx", ".vrt", ".img", ".ntf", ".nitf", ".pix"}
    | {".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".bil", ".bip", ".bsq", ".ers", ".mbtiles"}
    | {".ecw", ".sid"}  # not readable, but a failure that says so is better than silence
)

_BUCKETS = {"s3": "/vsis3/", "gs": "/vsigs/", "az": "/vsiaz/"}
_NETWORK = re.compile(r"/vsi(curl|s3|gs|az|adls|oss|swift|hdfs|webhdfs)|\b(https?|ftps?|s3|gs|az)://", re.I)
_LOGIN = re.compile(r"(?<=://)[^/\s?]*@")
_QUERY = re.compile(r"((?:://|/vsi)[^\s?#]*)[?#][^\s'\"]*")


def is_remote(location: str) -> bool:
    return _NETWORK.search(location) is not None


def gdal_path(location: Location) -> str:
    """Local paths become absolute, so that a worker in another folder finds them."""
    text = os.fspath(location)
    scheme, separator, rest = text.partition("://")
    if separator and scheme.lower() in ("http", "https"):
        return f"/vsicurl/{scheme.lower()}://{rest.replace(' ', '%20')}"
    if separator and scheme.lower() in _BUCKETS:
        return _BUCKETS[scheme.lower()] + rest
    is_gdal_syntax = re.match(r"/vsi|\w{2,}:", text) and not os.path.exists(text)  # noqa: PTH110
    return text if is_gdal_syntax else str(Path(text).absolute())


def public_name(location: Location) -> str:
    """A URL loses its login and its query, where tokens live."""
    text = os.fspath(location)
    return re.split(r"[?#]", _LOGIN.sub("", text))[0] if is_remote(text) else text


def scrub(text: str) -> str:
    """Takes logins and queries out of every URL in a message."""
    return _QUERY.sub(r"\1", _LOGIN.sub("", text))
