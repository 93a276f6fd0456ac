"""The errors that users see. Each message is one line that names the cause and what to do."""


class RsCaptionError(Exception):
    """A problem that the user can fix; the command line prints it without a traceback."""


class OptionError(RsCaptionError):
    """An option is out of range, or two options conflict."""


class InputError(RsCaptionError):
    """A raster, vector file, layer or data set cannot be used."""


class OutputError(RsCaptionError):
    """The output cannot be written, or writing it would lose something."""


class ModelError(RsCaptionError):
    """A model, or a pretrained file that it needs, cannot be loaded."""


class DeviceError(RsCaptionError):
    """The chosen device cannot run the model."""


class MissingExtraError(RsCaptionError):
    """A feature needs an optional dependency."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(feature, extra)

    def __str__(self) -> str:
        feature, extra = self.args
        return f'{feature} needs the "{extra}" extra. In the source folder, run: pip install ".[{extra}]"'
