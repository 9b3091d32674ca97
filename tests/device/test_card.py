"""What a user without CuPy, or without a card, is told. Small modules stand in for CuPy."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from fastsvm import DeviceError
from fastsvm.kernels.device import card
from tests.examples import ROOT

MOONS = ROOT / "data" / "moons.csv"


@pytest.fixture(autouse=True)
def nothing_is_open(monkeypatch):
    monkeypatch.setattr(card, "open_cuda", card.open_cuda.__wrapped__)


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_scoring_without_cupy_names_the_package(cli, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "cupy", None)
    cli("train", MOONS, "-o", "m.npz")
    result = cli(command, "m.npz", MOONS, "--device", "cuda", code=1)
    assert result.stdout == "" and result.stderr.count("\n") == 1
    assert "which is not installed" in result.stderr and "pip install 'cupy-cuda12x[ctk]'" in result.stderr


def test_a_broken_cupy_is_one_line_with_its_own_error(monkeypatch, tmp_path):
    message = "\n=====\nFailed to import CuPy.\n\nOriginal error:\n  ImportError: libcudart.so.12 is missing\n=====\n"
    (tmp_path / "cupy.py").write_text(f"raise ImportError({message!r})")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    with pytest.raises(DeviceError, match=r"cannot be imported \(ImportError: libcudart.so.12 is missing\)"):
        card.open_device("cuda")


def test_no_card_is_one_line_with_the_drivers_error(monkeypatch):
    def asarray(array):
        raise RuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")

    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(asarray=asarray, astype=np.astype))
    with pytest.raises(DeviceError, match=r"cannot use an NVIDIA card here \(cudaErrorNoDevice: .*\).*cupy-cuda12x"):
        card.open_device("cuda")


def test_results_come_through_one_growing_buffer_for_each_name(monkeypatch):
    class OnCard(np.ndarray):
        def get(self, out):
            out[...] = self
            return out

    def concat(arrays):
        return np.concat(arrays).view(OnCard)

    cupy = SimpleNamespace(asarray=lambda array: array.view(OnCard), astype=np.astype, concat=concat, float32="f4")
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setitem(sys.modules, "cupyx", SimpleNamespace(empty_pinned=np.empty))
    device = card.open_device("cuda")
    values = np.arange(600.0).reshape(200, 3)
    sums = device.get(device.put(values), "sums")
    block = device.get(device.put(-values), "block")
    assert (sums == values).all() and (block == -values).all()
    assert np.shares_memory(sums, device.get(device.put(values[:5]), "sums"))


def test_the_cpu_never_imports_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert card.open_device("cpu") is None


def test_a_cluster_takes_no_device(cli):
    result = cli("predict", "m.npz", MOONS, "--device", "cuda", "--scheduler", "local", code=2)
    assert "Choose the cluster or the cuda device" in result.stderr


@pytest.mark.parametrize("command", ["train", "tune"])
def test_training_is_refused_before_any_data_is_read(cli, monkeypatch, command):
    monkeypatch.setitem(sys.modules, "cupy", None)
    arguments = (command, "absent.csv", "-o", "m.npz", "--device", "cuda")
    assert "needs CuPy" in cli(*arguments, code=1).stderr
    assert "Choose the cluster or the cuda device" in cli(*arguments, "--scheduler", "local", code=2).stderr
