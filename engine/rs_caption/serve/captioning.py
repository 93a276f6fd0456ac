"""Previewing and running a job."""

from dataclasses import asdict
from functools import partial

from rs_caption.jobs.preview import dry_run
from rs_caption.jobs.run import run
from rs_caption.serve.channel import Channel, Message
from rs_caption.serve.drawing import needs_drawing
from rs_caption.serve.requests import make_folder_for, request_for, with_no_output

MAX_PREVIEWED_TILES = 2000


def plan(channel: Channel, job: Message) -> Message:
    request = request_for(job, channel)
    preview = dry_run(request if request.store.parent.is_dir() else with_no_output(request))
    outlines = preview.outlines() if preview.to_do <= MAX_PREVIEWED_TILES else ()
    return {
        "tiles": preview.tiles,
        "to_do": preview.to_do,
        "seconds": preview.seconds,
        "side_m": preview.side_m,
        "grid": [outline.wkt for outline in outlines],
        "is_drawn": needs_drawing(job["imagery"]),
        "failures": [asdict(failure) for failure in preview.failures],
    }


def caption(channel: Channel, job: Message) -> Message:
    request = request_for(job, channel)
    make_folder_for(request)
    return asdict(run(request, partial(channel.tell, "progress")))
