"""The QGIS style that a layer carries: see-through tiles coloured by first tag, captions as map tips."""

import colorsys
import zlib
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring  # nosec B405

_SENTENCE = """coalesce(nullif(trim("correction"), ''), "caption", '')"""
_ESCAPED = f"replace(replace(replace({_SENTENCE}, '&', '&amp;'), '<', '&lt;'), '>', '&gt;')"
_FIRST_TAG = """coalesce(regexp_substr("tags", '^[^;]+'), '')"""
_FILL_ALPHA = 70

# fmt: off
_COLOURS = {
    "buildings": "#e0533d", "houses": "#f79a7b", "industrial": "#8e44ad", "church": "#8c2f39",
    "road": "#f2c40f", "intersection": "#f39c12", "overpass": "#d17a00", "bridge": "#ff7f11",
    "railway": "#4d3b5c", "parking lot": "#e377c2", "cars": "#c2185b", "square": "#f4b6d2",
    "airport": "#9c8fe0", "planes": "#6a3de8", "storage tanks": "#d500f9", "stadium": "#b71c1c",
    "sports field": "#1abc9c", "baseball field": "#0e8f7a", "ball court": "#5fd9c3",
    "trees": "#3f9b45", "forest": "#14602b", "grass": "#9ccc55", "shrubs": "#7d8f3c",
    "bare land": "#b08455", "desert": "#e3bd7d", "mountains": "#75564a", "beach": "#fbe7a1",
    "golf course": "#7ee081", "farmland": "#d4d46a", "swimming pool": "#00e0ff", "": "#999999",
    "water": "#2f7de1", "river": "#4fb0f0", "lake": "#2656b8", "sea": "#123a82",
    "port": "#4a6b8a", "boats": "#7986cb", "snow": "#cdeff7", "cloud": "#d9d9e3", "blank": "#666666",
}
# fmt: on


def colour_of(tag: str) -> str:
    """As #rrggbb. A tag of a user's own model gets a hue of its own."""
    parts = colorsys.hls_to_rgb(zlib.crc32(tag.encode()) % 360 / 360, 0.5, 0.65)
    return _COLOURS.get(tag) or "#" + bytes(round(part * 255) for part in parts).hex()


def build_qml(tags: Sequence[str], geometry_type: str) -> str:
    root = Element("qgis", version="3.22.0", styleCategories="Symbology|MapTips|LayerConfiguration")
    renderer = SubElement(root, "renderer-v2", type="categorizedSymbol", attr=_FIRST_TAG)
    categories, symbols = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    for index, tag in enumerate([*sorted(tags), ""]):  # to QGIS, the empty value stands for all others
        SubElement(categories, "category", value=tag, label=tag or "other", symbol=str(index), render="true")
        symbols.append(_symbol(str(index), colour_of(tag), geometry_type))
    SubElement(root, "previewExpression").text = _SENTENCE
    SubElement(root, "mapTip").text = f"<p>[% {_ESCAPED} %]</p>"
    return tostring(root, encoding="unicode")


def _symbol(name: str, colour: str, geometry_type: str) -> Element:
    rgb = ",".join(map(str, bytes.fromhex(colour[1:])))
    if "Point" in geometry_type:
        kind, drawer, options = "marker", "SimpleMarker", {"color": f"{rgb},220", "size": "3"}
    elif "Line" in geometry_type:
        kind, drawer, options = "line", "SimpleLine", {"line_color": f"{rgb},220", "line_width": "0.8"}
    else:
        kind, drawer = "fill", "SimpleFill"
        options = {"color": f"{rgb},{_FILL_ALPHA}", "outline_color": f"{rgb},200", "outline_width": "0.2"}
    symbol = Element("symbol", name=name, type=kind, alpha="1")
    settings = SubElement(
        SubElement(symbol, "layer", {"class": drawer, "enabled": "1"}), "Option", type="Map"
    )
    for key, value in options.items():
        SubElement(settings, "Option", name=key, value=value, type="QString")
    return symbol
