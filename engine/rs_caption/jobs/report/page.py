"""Fills the report's template, which escapes all text."""

from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from rs_caption.jobs.report.chips import chip_urls
from rs_caption.jobs.report.facts import Facts
from rs_caption.jobs.report.maps import WIDTH, draw_maps
from rs_caption.layer.schema import FAILURES
from rs_caption.layer.style import colour_of

SIGNATURE = "rs-caption report"
_MOST_FAILURES = 10_000


def render_page(layer: Path, facts: Facts) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["number"] = "{:,}".format
    environment.filters["colour"] = colour_of
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    samples = facts.samples
    return template.render(
        signature=SIGNATURE,
        title=layer.name,
        facts=facts,
        maps=draw_maps(facts.mapped, facts.info.crs),
        map_width=WIDTH,
        samples=list(zip(samples, chip_urls(layer, samples, facts.info), strict=True)),
        failures=facts.failures[:_MOST_FAILURES],
        failures_table=FAILURES,
    )
