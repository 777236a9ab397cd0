"""One exception for each way in which the library can fail."""


class Error(Exception):
    """Any failure of Tegula's."""


class InvalidError(Error, ValueError):
    """An argument or a launch was refused. Nothing was written."""


class CompileError(Error):
    """The kernel's source is wrong."""


class CheckError(Error, IndexError):
    """An index check or an assert failed."""


class OutOfMemoryError(Error, MemoryError):
    """The host or the device is full. The program can go on."""


class UnavailableError(Error):
    """A device, its driver or the assembler is missing or unusable."""


class DeviceError(Error):
    """The driver reported a fault."""


class FileError(Error, OSError):
    """A file could not be read or written."""


# By the numbers of tg_status.
BY_STATUS: dict[int, type[Error]] = {
    1: InvalidError,
    2: CompileError,
    3: CheckError,
    4: OutOfMemoryError,
    5: UnavailableError,
    6: DeviceError,
    7: FileError,
}
