import sys
from types import SimpleNamespace

import pytest
import torch

from learner.jobs import devices
from tests.support import TINY_KUHN, train

CLUSTER = SimpleNamespace(reserve_gpu=lambda: 3)


def test_a_run_names_its_device(tmp_path, capfd):
    assert train(tmp_path, **TINY_KUHN, steps=1, evaluators=0, device="cpu")["device"] == "cpu"
    assert "The learner uses the CPU." in capfd.readouterr().err


@pytest.mark.parametrize(
    ("name", "device"),
    [("auto", "cuda:3"), ("cuda", "cuda:3"), ("cuda:1", "cuda:1"), ("cpu", "cpu")],
)
def test_a_card_is_reserved_unless_its_number_is_given(name, device, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "a card")
    assert devices.choose_device(name, CLUSTER)[0] == device


@pytest.mark.parametrize(("build", "why"), [(None, "without CUDA"), ("13.0", "Check the driver")])
def test_a_card_that_cannot_be_used_is_explained(build, why, tmp_path, monkeypatch):
    (tmp_path / "0000:00:1e.0").mkdir()
    monkeypatch.setattr(devices, "DRIVER", tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", build)
    assert why in devices.choose_device("auto", CLUSTER)[1]


def test_torch_is_not_loaded_to_learn_that_there_is_no_card(tmp_path, monkeypatch):
    monkeypatch.setattr(devices, "DRIVER", tmp_path)
    monkeypatch.setattr(devices, "DEVICES", tmp_path)
    monkeypatch.delitem(sys.modules, "torch")
    monkeypatch.setattr(sys, "meta_path", [])  # Any import fails.
    assert devices.choose_device("auto", CLUSTER) == devices.choose_device("cpu", CLUSTER)
