"""Why something was refused."""


class Error(Exception):
    """The base of every exception that rushlight raises."""

    __module__ = "rushlight"


class FileError(Error, OSError):
    """The file cannot be read, is damaged, or is not an exported program."""

    __module__ = "rushlight"


class UnsupportedError(Error, NotImplementedError):
    """The model uses something that rushlight cannot run."""

    __module__ = "rushlight"


class InputError(Error, TypeError, ValueError):
    """An argument has the wrong name, structure, dtype or size."""

    __module__ = "rushlight"


class RunError(Error, RuntimeError):
    """The model refused its data where PyTorch would: a failed guard or assertion, a bad index."""

    __module__ = "rushlight"


class OutOfMemoryError(Error, MemoryError):
    """There is not enough memory."""

    __module__ = "rushlight"


class StoppedError(Error, RuntimeError):
    """A call was cancelled, or reached its timeout."""

    __module__ = "rushlight"
