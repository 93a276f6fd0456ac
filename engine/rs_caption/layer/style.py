"""The QGIS style that a layer carries: see-through tiles coloured by first tag, captions as map tips."""

import colorsys
import re
import zlib
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring  # nosec B405

_SENTENCE = """coalesce(nullif(trim("correction"), ''), "caption", '')"""
_ESCAPED = f"replace(replace(replace({_SENTENCE}, '&', '&amp;'), '<', '&lt;'), '>', '&gt;')"
_FIRST_TAG = """coalesce(regexp_substr("tags", '^[^;]+'), '')"""
_FILL_ALPHA = 70

# Ranges of hue, in degrees, that readers of maps expect. Other tags are built things: purple to orange.
_HUES = {
    r"water|river|sea$|ocean|lake|pond|pool|harbou?r|^port|boat|ship|wave|wetland|canal|coast": (190, 235),
    r"cloud|snow|ice|haze|blank": (170, 190),
    r"tree|forest|grass|meadow|lawn|^park$|golf|plant|vegetation|shrub|bush|scrub|wood": (90, 150),
    r"farm|crop|^field|orchard|bare|desert|sand|beach|mountain|rock|hill": (35, 70),
    r"": (265, 385),
}


def colour_of(tag: str) -> tuple[int, int, int]:
    if not tag:
        return 150, 150, 150
    low, high = next(hues for words, hues in _HUES.items() if re.search(words, tag))
    spread = zlib.crc32(tag.encode())
    hue = low + spread % 101 / 100 * (high - low)
    red, green, blue = colorsys.hls_to_rgb(hue / 360 % 1, 0.38 + spread // 101 % 5 * 0.05, 0.8)
    return round(red * 255), round(green * 255), round(blue * 255)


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


def _symbol(name: str, colour: tuple[int, int, int], geometry_type: str) -> Element:
    rgb = ",".join(map(str, colour))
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
