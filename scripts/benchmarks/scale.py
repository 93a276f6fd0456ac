"""What ten times the pixels, and ten times the files, cost."""

from pathlib import Path

from benchmarks.measuring import Cost, Report, run_job
from benchmarks.rasters import Picture, write_raster

_TILES_A_FILE = 4


def measure_scale(
    report: Report, folder: Path, picture: Picture, tiles: int, files: int, device: str
) -> None:
    for layout in ("Tiled", "Striped"):
        sizes = (tiles // 10, tiles)
        rasters = [
            write_raster(folder / f"{layout}{n}.tif", picture, n, is_tiled=layout == "Tiled") for n in sizes
        ]
        _compare(report, f"{layout} raster", *(run_job(raster, device) for raster in rasters))
    few, many = folder / "few", folder / "many"
    for archive, count in ((few, files // 10), (many, files)):
        for number in range(count):
            write_raster(archive / f"{number}.tif", picture, _TILES_A_FILE, number=number)
    small, large = run_job(few, device), run_job(many, device)
    _compare(report, f"{files // 10:,} and {files:,} files", small, large)
    again = run_job(many, device)
    report.figure("The finished job again", again)
    report.at_most("  share of its first time", again.seconds / large.seconds, 0.05)


def _compare(report: Report, name: str, small: Cost, large: Cost) -> None:
    report.figure(name, f"{small}; {large}")
    report.at_most("  times the time", large.seconds / small.seconds, 11)
    report.at_most("  times the memory", large.megabytes / small.megabytes, 1.2)
