import pytest
import torch

from wakeline.numerics import device


@pytest.fixture
def fresh(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return device.best_device.__wrapped__


def test_a_gpu_that_refuses_is_named_with_the_cause(fresh, monkeypatch, caplog):
    def refuse(*_, **__):
        raise RuntimeError("CUDA error: out of memory\nmore")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "zeros", refuse)
    assert fresh().type == "cpu"
    assert caplog.messages[0].endswith("CUDA error: out of memory")


@pytest.mark.parametrize("driver", [None, "/usr/bin/nvidia-smi"])
def test_only_a_machine_with_a_driver_hears_that_pytorch_has_no_gpu(fresh, monkeypatch, caplog, driver):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(device.shutil, "which", lambda name: driver)
    assert fresh().type == "cpu"
    assert ("the GPU is not used" in caplog.text) == bool(driver)


def test_parts_share_out_the_threads_and_give_them_back():
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    try:
        assert device.side_by_side(lambda part: (part, torch.get_num_threads()), "ab") == [("a", 2), ("b", 2)]
        assert torch.get_num_threads() == 4
    finally:
        torch.set_num_threads(before)
