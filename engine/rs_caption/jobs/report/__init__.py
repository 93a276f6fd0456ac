"""One self-contained web page about a caption layer."""

from pathlib import Path

from rs_caption.errors import OptionError, OutputError
from rs_caption.jobs.report.facts import gather_facts
from rs_caption.jobs.report.page import SIGNATURE, render_page
from rs_caption.layer.files import check_writable, replacing


def write_report(layer: Path, output: Path, overwrite: bool = False) -> None:
    if output.suffix.lower() not in (".html", ".htm"):
        raise OptionError(f"A report is a web page, so end {output} in .html.")
    check_writable(output)
    if output.exists() and not overwrite:
        with output.open("rb") as file:
            start = file.read(500)
        if start and SIGNATURE.encode() not in start:
            raise OutputError(f"{output} exists and is not a report. Name another file, or add --overwrite.")
    page = render_page(layer, gather_facts(layer))
    with replacing(output) as draft:
        draft.write_text(page, "utf-8")
