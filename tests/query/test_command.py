import json
import subprocess
import sys

import geopandas
import pyogrio
import pytest

import rs_caption
from query.layers import edit, square


def ids(result):
    assert result.exit_code == 0, result.stderr
    return [json.loads(line)["tile_id"] for line in result.stdout.splitlines()]


def test_json_lines_hold_what_python_returns(town, run):
    lines = [json.loads(line) for line in run(town, "houses", "--top", 2, "--json").stdout.splitlines()]
    hits = rs_caption.search(town, "houses", top=2)
    assert [(line["tile_id"], line["score"]) for line in lines] == list(
        zip(hits.tile_id, hits.score, strict=True)
    )
    assert list(lines[0]) == [*pyogrio.read_info(town, layer="captions")["fields"], "score", "layer"]
    assert (len(hits), hits.crs) == (2, 32633)


def test_nothing_matches_is_said_and_is_no_failure(town, run):
    result = run(town, "elephants", "--json")
    assert (result.exit_code, result.stdout, result.stderr) == (0, "", "Nothing matches.\n")


@pytest.mark.parametrize(
    "words",
    [["-houses roofs"], ["roofs", "-houses"], ["-orchard", "-houses", "roofs"], ["--", "-houses roofs"]],
)
def test_a_leading_minus_is_no_option(town, run, words):
    assert ids(run("--json", town, *words)) == ["park"]


def test_like_ranks_by_the_image_and_leaves_the_example_out(town, run):
    edit(
        town,
        "UPDATE gpkgext_rscaption_tiles "
        "SET vector = (SELECT vector FROM gpkgext_rscaption_tiles WHERE tile_id = 'lot') "
        "WHERE tile_id = 'park'",
    )
    edit(town, "UPDATE captions SET correction = 'A zoo.' WHERE tile_id = 'park'")
    alike = ids(run(town, "--like", "lot", "--json"))
    assert alike[0] == "park"
    assert "lot" not in alike
    assert "park" not in ids(run(town, "without a zoo", "--like", "lot", "--json"))


def test_aoi_and_where_apply_before_the_top_is_cut(town, run, tmp_path):
    aoi = tmp_path / "aoi.geojson"
    corner_to_corner = square(5).centroid.buffer(5) | square(7).centroid.buffer(5)
    geopandas.GeoSeries([corner_to_corner], crs=32633).to_crs(4326).to_file(aoi)
    assert set(ids(run(town, "houses", "--aoi", aoi, "--json"))) == {"leafy", "garden"}
    assert ids(run(town, "houses", "--top", 1, "--where", "tags LIKE '%pool%'", "--json")) == ["garden"]
    assert ids(run(town, "houses", "--aoi", aoi, "--where", "tile_id != 'leafy'", "--json")) == ["garden"]


@pytest.mark.parametrize("where", ["nothing > 1", "1); DELETE FROM captions; --", "'"])
def test_a_bad_condition_is_refused_and_changes_nothing(town, run, where):
    before = town.read_bytes()
    result = run(town, "houses", "--where", where)
    assert (result.exit_code, len(result.stderr.splitlines())) == (2, 1)
    assert "--where" in result.stderr
    assert town.read_bytes() == before


@pytest.mark.parametrize("suffix", [".gpkg", ".geojson", ".parquet", ".csv"])
def test_hits_are_saved_with_their_scores_and_replaced_by_the_next(town, run, suffix):
    output = town.with_name(f"hits{suffix}")
    read = geopandas.read_parquet if suffix == ".parquet" else geopandas.read_file
    expected = ids(run(town, "houses", "--json", "-o", output))
    saved = read(output)
    assert list(saved.tile_id) == expected
    assert saved.score.astype(float).between(0, 1).all()
    assert run(town, "elephants", "-o", output).exit_code == 0
    assert read(output).empty


def test_an_output_never_replaces_the_layer_or_edited_hits(town, run):
    output = town.with_name("hits.gpkg")
    run(town, "houses", "-o", output)
    edit(output, "UPDATE hits SET correction = 'Checked on site.'")
    for path in (town, output):
        before = path.read_bytes()
        assert run(town, "boats", "-o", path).exit_code == 1
        assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["{town}"], 2, "--like"),
        (["{town}", "boats", "--top", "0"], 2, "--top"),
        (["{town}", "boats", "-o", "hits.docx"], 2, ".gpkg"),
        (["{town}", "--like", "it's not there"], 1, "no captioned tile"),
        (["{town}", "--like", "lot", "--field", "tags"], 1, "--like needs"),
        (["{town}", "boats", "--aoi", "{town}.missing"], 1, "no such file"),
        (["{town}.missing", "boats"], 1, "Check the path"),
        (["{town}|layername=roads", "boats"], 1, "captions"),
        ([__file__, "boats"], 1, "as a vector layer"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_cause(town, run, words, status, cause):
    result = run(*(word.format(town=town) for word in words))
    assert (result.exit_code, len(result.stderr.splitlines())) == (status, 1)
    assert cause in result.stderr


def test_a_caption_cannot_steer_the_terminal(town, run):
    edit(town, "UPDATE captions SET correction = 'A zoo' || char(10, 27) || '[2J' WHERE tile_id = 'park'")
    assert run(town, "zoo").stdout.split("  ")[1:] == ["park", "A zoo [2J\n"]


def test_search_needs_no_torch(town):
    code = (
        "import sys, rs_caption as r; sys.exit(r.search(sys.argv[1], 'jets').empty or 'torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, town], check=True)


def test_a_path_may_hold_any_character(town, run):
    folder = town.with_name("Maps! é #1 100%")
    folder.mkdir()
    layer = town.rename(folder / "a;b.gpkg")
    assert ids(run(layer, "boats", "--json", "-o", folder / "hits.gpkg")) == ["harbor"]
    assert ids(run(folder / "hits.gpkg", "boats", "--json")) == ["harbor"]
