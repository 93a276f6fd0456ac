"""Whether a job may write to an output, and how. Nothing here changes the file."""

from collections.abc import Callable, Mapping
from enum import Enum, auto
from pathlib import Path
from typing import Any

from rs_caption.errors import OutputError
from rs_caption.layer.database import Database, connect, is_sqlite
from rs_caption.layer.reading import info_of
from rs_caption.layer.schema import IS_CORRECTED, LAYER


class Start(Enum):
    AFRESH = auto()
    GO_ON = auto()


def admit(
    path: Path,
    settings: Mapping[str, Any],
    model_digest: str,
    *,
    recaption: bool,
    overwrite: bool,
    model_with: Callable[[str], str | None],
) -> Start:
    if not path.exists() or path.stat().st_size == 0:
        return Start.AFRESH
    if not is_sqlite(path):
        if not overwrite:
            raise OutputError(
                f"{path} exists and is not a GeoPackage. Name another file, or add --overwrite."
            )
        return Start.AFRESH
    with connect(path) as database:
        if not database.has_table("gpkg_contents"):
            raise OutputError(f"{path} is a database but not a GeoPackage. Name another file.")
        if overwrite:
            _refuse_to_lose_corrections(database)
            return Start.AFRESH
        if not database.has_table("gpkgext_rscaption_meta"):
            effect = f'replace its layer "{LAYER}"' if database.has_table(LAYER) else "add a layer to it"
            raise OutputError(
                f"{path} exists and was not made by rs-caption. Name another file, "
                f"or add --overwrite to {effect}; its other layers are kept."
            )
        if not database.has_table(LAYER):
            return Start.AFRESH
        info = info_of(database)
    for name, stored in info.settings.items():
        if settings[name] != stored:
            raise OutputError(
                f"{path} was made {_describe(name, stored)}, "
                f"and this job runs {_describe(name, settings[name])}. "
                "Use the same settings, name another output, or add --overwrite to start afresh."
            )
    if info.model_digest != model_digest and not recaption:
        maker = model_with(info.model_digest)
        going_on = f"To go on with it, use --model {maker}. " if maker else ""
        raise OutputError(
            f"{path} was made by another model ({maker or info.model_name}, {info.model_digest[:12]}). "
            f"{going_on}"
            "Add --recaption to replace its captions and keep your corrections, or name another output."
        )
    return Start.GO_ON


def _refuse_to_lose_corrections(database: Database) -> None:
    if "correction" not in map(str.lower, database.columns(LAYER)):
        return
    count = database.value(f"SELECT count(*) FROM captions WHERE {IS_CORRECTED}")  # nosec B608
    if count:
        raise OutputError(
            f"--overwrite would delete the corrections in {database.path} ({count:,} in all). "
            "Use --recaption, which keeps them, or name another output."
        )


def _describe(name: str, value: Any) -> str:
    option = "--" + name.replace("_", "-")
    if value is None or value is False:
        return f"without {option}"
    return f"with {option}" if value is True else f"with {option} {value:g}"
