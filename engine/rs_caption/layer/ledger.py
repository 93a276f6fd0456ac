"""The layer's memory of which files and tiles are done. Call the writing ones inside a transaction."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from rs_caption.layer.database import Database
from rs_caption.layer.schema import IS_CORRECTED, Origin

# A tile whose row a user deleted is not done; one with no imagery never had a row.
_IS_INTACT = "(vector IS NULL OR EXISTS (SELECT 1 FROM captions WHERE captions.tile_id = tiles.tile_id))"


def read_files(database: Database) -> dict[int, dict[str, Any]]:
    rows = database.execute("SELECT id, record FROM gpkgext_rscaption_files ORDER BY id")
    return {file_id: json.loads(record) for file_id, record in rows}


def write_file(database: Database, file_id: int, record: Mapping[str, Any]) -> None:
    database.execute("REPLACE INTO gpkgext_rscaption_files VALUES (?, ?)", (file_id, json.dumps(record)))


def read_origins(database: Database, tile_ids: Collection[str]) -> dict[str, Origin]:
    query = f"""SELECT tile_id, file_id, stamp, cover, own_digest FROM gpkgext_rscaption_tiles AS tiles
                WHERE tile_id IN (SELECT value FROM json_each(?)) AND {_IS_INTACT}"""  # nosec B608
    rows = database.execute(query, (json.dumps(list(tile_ids)),))
    return {tile_id: Origin(*origin) for tile_id, *origin in rows}


def count_tiles(database: Database, file_id: int) -> int:
    query = f"""SELECT count(*) FROM gpkgext_rscaption_tiles AS tiles
                WHERE file_id = ? AND stamp NOT NULL AND {_IS_INTACT}"""  # nosec B608
    return database.value(query, file_id)


def has_imagery(database: Database, file_id: int) -> bool:
    query = "SELECT 1 FROM gpkgext_rscaption_tiles WHERE file_id = ? AND vector NOT NULL"
    return bool(database.value(query, file_id))


def rename_source(database: Database, file_id: int, source: str) -> None:
    database.execute(
        """UPDATE captions SET source = ?
           WHERE tile_id IN (SELECT tile_id FROM gpkgext_rscaption_tiles WHERE file_id = ?)""",
        (source, file_id),
    )


def outdate(database: Database, file_id: int) -> None:
    """The file's rows stay on the map until new ones replace them."""
    database.execute("UPDATE gpkgext_rscaption_tiles SET stamp = NULL WHERE file_id = ?", (file_id,))


def drop_outdated(database: Database, file_id: int) -> None:
    """Once all of a changed file is done, what was not replaced lies outside it. Corrected rows stay."""
    database.execute(
        f"""DELETE FROM captions WHERE NOT {IS_CORRECTED} AND tile_id IN
            (SELECT tile_id FROM gpkgext_rscaption_tiles WHERE file_id = ? AND stamp IS NULL)""",  # nosec B608
        (file_id,),
    )
    database.execute(
        """DELETE FROM gpkgext_rscaption_tiles AS tiles WHERE file_id = ? AND stamp IS NULL
           AND NOT EXISTS (SELECT 1 FROM captions WHERE captions.tile_id = tiles.tile_id)""",
        (file_id,),
    )
