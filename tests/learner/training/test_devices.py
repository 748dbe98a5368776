"""The choice of the learner's device. All but the last test imitate the GPUs."""

import sys
from types import SimpleNamespace

import pytest
import torch

from sparring.learner.training import devices
from sparring.protocols.errors import InputError
from tests.support import TINY_KUHN, train

CLUSTER = SimpleNamespace(reserve_gpu=lambda: 3)


@pytest.fixture
def gpus(monkeypatch, tmp_path):
    """Four working GPUs. As in torch, NVML gives the count until CUDA is initialised."""
    state = SimpleNamespace(nvml_count=4, cuda_count=4, initialised=False, kernel_error=None)

    def ones(*shape, device):
        if state.kernel_error:
            raise RuntimeError(state.kernel_error)
        return torch.zeros(*shape)

    def device_count():
        return state.cuda_count if state.initialised else state.nvml_count

    (tmp_path / "0000:00:1e.0").mkdir()
    monkeypatch.setattr(devices, "NVIDIA_GPUS", tmp_path)
    monkeypatch.setattr(torch, "ones", ones)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: state.cuda_count > 0)
    monkeypatch.setattr(torch.cuda, "init", lambda: setattr(state, "initialised", True))
    monkeypatch.setattr(torch.cuda, "device_count", device_count)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "a card")
    return state


@pytest.mark.slow
def test_a_run_names_its_device(tmp_path, capfd):
    assert train(tmp_path, **TINY_KUHN, steps=1, evaluators=0, device="cpu")["device"] == "cpu"
    assert "The learner uses the CPU." in capfd.readouterr().err


@pytest.mark.parametrize(
    ("name", "device"),
    [("auto", "cuda:3"), ("cuda", "cuda:3"), ("cuda:1", "cuda:1"), ("cpu", "cpu")],
)
def test_a_gpu_is_reserved_unless_its_number_is_given(name, device, gpus):
    devices.check_device(name)
    assert devices.choose_device(name, CLUSTER)[0] == device


@pytest.mark.parametrize(("usable", "name"), [(0, "cuda"), (2, "cuda:2")])
def test_a_gpu_that_only_nvml_counts_is_refused(usable, name, gpus):
    gpus.cuda_count = usable
    with pytest.raises(InputError, match=f"it sees {usable}"):
        devices.check_device(name)


@pytest.mark.parametrize(("build", "why"), [(None, "without CUDA"), ("13.0", "Check the driver")])
def test_a_gpu_that_torch_cannot_find_is_explained(build, why, gpus, monkeypatch):
    gpus.cuda_count = 0
    monkeypatch.setattr(torch.version, "cuda", build)
    assert why in devices.choose_device("auto", CLUSTER)[1]
    with pytest.raises(InputError, match=why):
        devices.choose_device("cuda", CLUSTER)


def test_a_gpu_that_torch_has_no_kernels_for_is_not_used(gpus):
    gpus.kernel_error = "CUDA error: no kernel image is available\nAdvice on debugging."
    device, notice = devices.choose_device("auto", CLUSTER)
    assert device == "cpu" and "no kernel image" in notice and "\n" not in notice
    with pytest.raises(InputError, match=r"no kernel image.*--device cpu"):
        devices.choose_device("cuda", CLUSTER)


def test_torch_is_not_loaded_to_learn_that_there_is_no_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "NVIDIA_GPUS", tmp_path)
    monkeypatch.setattr(devices, "DEVICE_FOLDER", tmp_path)
    monkeypatch.delitem(sys.modules, "torch")
    monkeypatch.setattr(sys, "meta_path", [])  # Any import fails.
    assert devices.choose_device("auto", CLUSTER) == devices.choose_device("cpu", CLUSTER)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_auto_chooses_a_real_cuda_device():
    devices.check_device("cuda")
    assert devices.choose_device("auto", SimpleNamespace(reserve_gpu=lambda: None))[0] == "cuda:0"
    with pytest.raises(InputError, match="cannot find"):
        devices.check_device(f"cuda:{torch.cuda.device_count()}")
