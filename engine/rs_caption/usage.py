"""What `rs-caption --help` prints. Importing click alone would take four times Python's own start."""

COMMANDS = {
    "caption": "Caption rasters into a layer of tiles.",
    "search": "Find tiles by their words and their meaning, best first.",
    "describe": "Caption whole pictures, georeferenced or not.",
    "report": "Write one self-contained web page about a caption layer.",
    "export": "Export a caption layer, with its corrections.",
    "train": "Train a model on captioned images, or fine-tune one.",
    "evaluate": "Score a model on captioned images that it was not trained on.",
    "doctor": "Check the versions, the device and the model files.",
    "serve": "Answer the QGIS plugin's requests on stdin and stdout.",
}
HELP_OPTIONS = ["-h", "--help"]
HELP = """\
Usage: rs-caption [OPTIONS] COMMAND [ARGS]...

  Caption aerial and satellite imagery, and search it by text.

Options:
  --version   Show the version and exit.
  -h, --help  Show this message and exit.

Commands:
""" + "\n".join(f"  {name:10}{summary}" for name, summary in COMMANDS.items())
