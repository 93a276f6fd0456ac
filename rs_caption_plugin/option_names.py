"""What the dock and Processing call the command line's options."""

from __future__ import annotations

import re

from .text import tr


def option_texts() -> dict[str, tuple[str, str]]:
    """Each option's label and hint."""
    return {
        "tile_size": (tr("Tile size"), tr("The side of a tile, in pixels.")),
        "resolution": (
            tr("Resolution"),
            tr(
                "Ground metres a pixel. A tile covers its size times this. "
                "By default it is the imagery's own, but no finer than 0.5 m."
            ),
        ),
        "overlap": (tr("Overlap"), tr("The share of a tile that its neighbour covers too.")),
        "bands": (
            tr("Bands"),
            tr("A file's red, green and blue bands, such as 3,2,1. By default the file's own tags decide."),
        ),
        "elevation": (
            tr("Terrain height"),
            tr("For raw satellite scenes with RPCs: a height in metres, or the path of an elevation model."),
        ),
        "model": (
            tr("Model"),
            tr(
                "A built-in model (default, fast or full), or a trained model's folder. "
                "Left open, a run goes on with the model that made its file."
            ),
        ),
        "max_tiles": (
            tr("Tile limit"),
            tr("The most tiles in one run. By default it is 10,000 for a web map, to spare its server."),
        ),
        "recaption": (
            tr("Replace captions"),
            tr("Captions tiles again that another model captioned. Your corrections stay."),
        ),
    }


def in_plugin_words(message: str) -> str:
    """The engine's messages name options as the command line does."""
    names = {
        "--" + name.replace("_", "-"): tr('"{name}" (under Advanced)').format(name=label)
        for name, (label, _) in option_texts().items()
    }
    names["--crs"] = tr("the CRS in the layer's properties")
    names["--model"] = tr("the model")
    names["--aoi"] = tr("the area")
    names["--field"] = tr("the text field")
    message = re.sub(r",? or add --overwrite[^.]*", "", message)  # the plugin never discards a file
    message = message.replace("an area with --aoi", tr("a smaller area")).replace("Add --", "Use --")
    return re.sub(r"(?<![\w-])--[a-z-]+", lambda option: names.get(option.group(), option.group()), message)
