"""Which device learns."""

import re
import sys
from pathlib import Path

from actors.fleet import Cluster
from protocols.errors import InputError

DRIVER = Path("/proc/driver/nvidia/gpus")  # It lists the cards, whether or not torch can use them.
# Containers may hide that folder. The others are of AMD, Jetson and Windows' Linux.
DEVICES, CARDS = Path("/dev"), ("nvidia[0-9]*", "kfd", "nvhost-gpu", "dxg")


def check_device(name: str) -> None:
    if not (match := re.fullmatch(r"auto|cpu|(cuda)(?::(\d+))?", name)):
        raise InputError(f"--device must be auto, cpu, cuda or cuda:N, not {name!r}.")
    if match[1]:
        import torch

        if int(match[2] or 0) >= (count := torch.cuda.device_count()):
            raise InputError(
                f"--device {name} needs a GPU that torch cannot find: it sees {count}. "
                "Use --device cpu, or install a CUDA build of torch."
            )


def choose_device(name: str, cluster: Cluster) -> tuple[str, str]:
    """The device, reserved from the cluster unless its number is given, and a line that says so."""
    if name == "cpu" or (name == "auto" and "torch" not in sys.modules and not _may_have_card()):
        return "cpu", "The learner uses the CPU."
    import torch

    if torch.cuda.is_available():
        device = name if ":" in name else f"cuda:{cluster.reserve_gpu() or 0}"
        return device, f"The learner uses {device}, {torch.cuda.get_device_name(device)}."
    if not any(DRIVER.glob("*")):
        return "cpu", "The learner uses the CPU."
    why = "this torch is built without CUDA. Install a CUDA build to use it"
    if torch.version.cuda:
        why = f"CUDA {torch.version.cuda} finds none. Check the driver and CUDA_VISIBLE_DEVICES"
    return "cpu", f"The learner uses the CPU. There is a GPU, but {why}."


def _may_have_card() -> bool:
    """torch would know, but takes seconds to load."""
    return any(DRIVER.glob("*")) or any(any(DEVICES.glob(card)) for card in CARDS)
