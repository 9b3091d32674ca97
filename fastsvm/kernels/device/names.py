"""The names of the devices, which the command line checks without NumPy. A device is no part of a model."""

from typing import NamedTuple

from fastsvm.errors import SettingsError

DEVICES = ("cpu", "cuda")


class DeviceUse(NamedTuple):
    """Where a fit got its kernel values."""

    name: str = "cpu"  # the device's, if any machine ran there
    notes: tuple[str, ...] = ()  # what stayed on the CPU though a device was asked for, and why


def check_device(name: object, on_cluster: bool = False) -> None:
    if not isinstance(name, str) or name not in DEVICES:
        raise SettingsError(f"device must be one of {', '.join(DEVICES)}, not {name!r}.")
    if on_cluster and name != "cpu":
        raise SettingsError(f"A Dask cluster computes on its workers' CPUs. Choose the cluster or the {name} device.")
