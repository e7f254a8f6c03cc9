"""Errors and warnings that are meant for users. The command line prints them without a traceback."""


class DaskcausError(Exception):
    """A failure that the user can mend. The message names the cause and the fix."""


class InputError(DaskcausError, ValueError):
    """The data or a setting can't be used as given."""


class StoreError(DaskcausError, OSError):
    """A stored collection, model or checkpoint can't be read or written."""


class ClusterError(DaskcausError, RuntimeError):
    """The cluster can't be reached or can't do the work."""


class RefitError(InputError, AttributeError):
    """A model from an earlier release lacks what was asked for. ``hasattr`` takes it for a plain no."""


class DaskcausWarning(UserWarning):
    """The work went on, but the user should know something about the data or the result."""
