"""The failures that a user can mend. Each message names the cause and the remedy."""

from collections.abc import Sequence


class FastsvmError(Exception):
    """Base of every expected failure."""


class SettingsError(FastsvmError, ValueError):
    """An option or parameter is invalid, whatever the data."""


class DataError(FastsvmError, ValueError):
    """The data cannot be read, or cannot be used with these settings."""


class ModelError(FastsvmError, ValueError):
    """A model or checkpoint file is damaged, too new, or unfit for what was asked."""


class OutputError(FastsvmError, OSError):
    """An output cannot be written. A file that was already there is unchanged."""


class ClusterError(FastsvmError, RuntimeError):
    """The Dask cluster cannot be reached or used."""


class DeviceError(FastsvmError, RuntimeError):
    """The GPU cannot be used: CuPy is missing, there is no card, or its memory is too small."""


class InstallationError(FastsvmError, RuntimeError):
    """Numba is missing, switched off, or of a release that cannot compile this package."""


class NotSeparableError(DataError):
    """No hard margin above `floor` exists.

    The evidence: over `rows`, the `weights` of each class sum to 1, and the two weighted means lie `distance` apart
    in the kernel's feature space. No margin can be wider than that distance. `labels` holds each row's class.
    """

    def __init__(
        self,
        message: str,
        rows: Sequence[int] = (),
        weights: Sequence[float] = (),
        labels: Sequence[object] = (),
        distance: float = 0.0,
        floor: float = 0.0,
    ) -> None:
        super().__init__(message)
        self.rows = list(rows)
        self.weights = list(weights)
        self.labels = list(labels)
        self.distance = distance
        self.floor = floor
