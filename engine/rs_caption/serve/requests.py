"""The parent's description of a job, as the request that the command line would make."""

import tempfile
from dataclasses import replace
from pathlib import Path
from uuid import uuid4

import shapely
from geopandas import GeoSeries

from rs_caption.errors import OutputError
from rs_caption.jobs.request import Request
from rs_caption.serve.channel import Channel, Message
from rs_caption.serve.drawing import needs_drawing, source_drawn_by, tile_limit
from rs_caption.serve.models import model_of


def request_for(job: Message, channel: Channel) -> Request:
    imagery, options = job["imagery"], job["options"]
    if not options.get("model") and not options.get("recaption"):
        options = {**options, "model": model_of(Path(job["output"]), job["known_models"])}
    if needs_drawing(imagery):
        inputs = [source_drawn_by(channel, imagery["drawn"])]
        options = {"max_tiles": tile_limit(imagery["drawn"]), **options, "bands": None, "elevation": None}
    else:
        inputs = imagery["files"]
        options = {"crs": imagery.get("crs"), **options}
    area, polygons = shape_of(job.get("area")), job.get("polygons")
    return Request(inputs, job["output"], aoi=area, polygons=polygons, mosaic=imagery["mosaic"], **options)


def shape_of(shape: Message | None) -> GeoSeries | None:
    return GeoSeries([shapely.from_wkt(shape["wkt"])], crs=shape["crs"]) if shape else None


def with_no_output(request: Request) -> Request:
    """For planning alone: nothing is ever written there."""
    return replace(request, output=Path(tempfile.gettempdir(), f"{uuid4().hex}.gpkg"))


def make_folder_for(request: Request) -> None:
    folder = request.store.parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(f"Cannot make the folder {folder}: {error.strerror}. Choose another.") from error
