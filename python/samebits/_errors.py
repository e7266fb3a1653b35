"""One exception class for each built-in that NumPy would raise."""

import numpy as np


class Error(Exception):
    """The base of all errors of samebits. The message ends in a line that starts "Fix:"."""


class ArgumentError(Error, ValueError):
    """A wrong shape or argument, or a damaged file."""


class ArgumentTypeError(Error, TypeError):
    """A wrong dtype or type."""


class AxisError(Error, np.exceptions.AxisError):
    """An axis that the array does not have."""


class OutOfRangeError(Error, IndexError):
    """An index out of range."""


class ScalarOverflowError(Error, OverflowError):
    """An integer that does not fit its dtype."""


class OutOfMemoryError(Error, MemoryError):
    """The device or the host has no room."""


class DeviceError(Error, RuntimeError):
    """A missing driver or device, or a failure that the driver reports."""


class FileError(Error, OSError):
    """A file that cannot be opened, read or written."""


class MissingFileError(Error, FileNotFoundError):
    """A file that does not exist."""


class SharingError(Error, BufferError, ValueError):
    """Memory that cannot be shared, or not without a copy. The standard asks for both built-ins."""


class UnsupportedError(Error, RuntimeError):
    """An operator of another framework that samebits does not have."""


class CompilerError(Error, RuntimeError):
    """A kernel that the checker refused, or another fault in samebits itself."""


# In the order of ErrorKind in error.h.
BY_KIND = (
    ArgumentError,
    ArgumentTypeError,
    AxisError,
    OutOfRangeError,
    ScalarOverflowError,
    OutOfMemoryError,
    DeviceError,
    FileError,
    MissingFileError,
    ArgumentError,
    CompilerError,
    CompilerError,
)


def message(cause: str, fix: str) -> str:
    return f"{cause}\nFix: {fix}"
