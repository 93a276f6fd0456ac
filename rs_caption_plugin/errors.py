"""The ways in which the plugin's work ends early."""


class PluginError(Exception):
    """A problem that the user can fix. The message is one line that says how."""


class Cancelled(Exception):
    """The user stopped the work."""
