"""Write the encoders' graphs: `python -m recipes.graphs`."""

from pathlib import Path

import click
import safetensors.numpy

from recipes.graphs import BUILDERS, FOLDER, are_same
from recipes.graphs.compression import calibration_chips, fit_compression
from rs_caption.models.encoders.siglip2 import COMPRESSION, TOWERS, convert


@click.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default=FOLDER,
    help="By default, the package's own encoders.",
)
@click.option(
    "--compress",
    "sources",
    type=click.Path(exists=True, path_type=Path),
    nargs=2,
    metavar="DATA WEIGHTS",
    help="First compress SigLIP2 anew, from the training imagery and the hub's model.safetensors. That "
    "changes the features, so give TOWERS a new local name beforehand, and train the built-in models again.",
)
def main(output: Path, sources: tuple[Path, Path] | None) -> None:
    """A graph that has not changed is left as it is."""
    if sources:
        data, weights = sources
        with safetensors.safe_open(weights, "np") as published:
            fitted = fit_compression(published.get_tensor, calibration_chips(data))
        COMPRESSION.write_bytes(safetensors.numpy.save(fitted))
        TOWERS.path.parent.mkdir(parents=True, exist_ok=True)
        convert(weights, TOWERS.path)
        click.echo(f"Wrote {COMPRESSION} and {TOWERS.path}.")
    output.mkdir(parents=True, exist_ok=True)
    for name, build in BUILDERS.items():
        path, graph = output / name, build()
        if not (path.is_file() and are_same(path.read_bytes(), graph)):
            path.write_bytes(graph)
            click.echo(f"Wrote {path}.")


if __name__ == "__main__":
    main()
