"""Exports a layer, replacing only a file that an earlier export of it wrote."""

from pathlib import Path

from rs_caption.errors import OptionError, OutputError
from rs_caption.layer.export import check_suffix, layer_frames, write_frames
from rs_caption.layer.files import check_writable
from rs_caption.layer.reading import is_caption_layer, open_layer, read_info
from rs_caption.model.digest import file_sha256


def check_target(layer: Path, target: Path, overwrite: bool) -> None:
    check_writable(target)
    if not overwrite and _is_foreign(layer, target):
        raise OutputError(
            f"{target} exists, and is not as rs-caption left it. "
            "Name another file, move that one away, or add --overwrite."
        )


def export_layer(layer: Path, target: Path, overwrite: bool) -> None:
    """Leaves the layer as it is."""
    if target.suffix.lower() == ".gpkg":
        raise OptionError(f"{layer} is a GeoPackage already. End the output in .parquet, .geojson or .csv.")
    check_suffix(target)
    read_info(layer)
    check_writable(target)
    if not overwrite and _is_foreign(layer, target):
        raise OutputError(f"{target} exists. Name another file, or add --overwrite.")
    write_frames(layer_frames(layer), target)


def export_for_job(layer: Path, target: Path) -> None:
    def note(draft: Path) -> None:
        # Both count as ours, since a kill may come before the draft takes the old one's place.
        digests = [file_sha256(path) for path in (target, draft) if path.exists()]
        with open_layer(layer) as database, database.transaction():
            database.remember("exports", digests)

    write_frames(layer_frames(layer), target, on_written=note)


def _is_foreign(layer: Path, target: Path) -> bool:
    return target.exists() and target.stat().st_size > 0 and file_sha256(target) not in _exports(layer)


def _exports(layer: Path) -> list[str]:
    if not is_caption_layer(layer):
        return []
    with open_layer(layer) as database:
        return database.recall("exports") or []
