"""Chooses the device that learns."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from sparring.protocols.errors import InputError

if TYPE_CHECKING:
    from sparring.actors.fleet import Cluster

# NVIDIA's driver lists its GPUs here, whether or not torch can use them.
NVIDIA_GPUS = Path("/proc/driver/nvidia/gpus")
# Containers may hide that folder. These device files are of NVIDIA, AMD, Jetson and WSL.
DEVICE_FOLDER, GPU_FILES = Path("/dev"), ("nvidia[0-9]*", "kfd", "nvhost-gpu", "dxg")
USES_CPU = "The learner uses the CPU."


def check_device(name: str) -> None:
    """Refuse a --device that is misspelt, or that asks for a GPU which CUDA cannot find."""
    if not (match := re.fullmatch(r"auto|cpu|(cuda)(?::(\d+))?", name)):
        raise InputError(f"--device must be auto, cpu, cuda or cuda:N, not {name!r}.")
    if match[1] and int(match[2] or 0) >= (count := _count_gpus()):
        raise InputError(
            f"--device {name} needs a GPU that torch cannot find: it sees {count}. "
            "Use --device cpu, or install a CUDA build of torch that suits the driver."
        )


def choose_device(name: str, cluster: "Cluster") -> tuple[str, str]:
    """Return the device for --device `name`, and a line that tells the user of it.

    A GPU is reserved from the cluster, unless `name` gives its number. If the GPU cannot be used,
    `auto` falls back to the CPU, and `cuda` is refused.
    """
    if name == "cpu" or (name == "auto" and "torch" not in sys.modules and not _may_have_gpu()):
        return "cpu", USES_CPU
    import torch

    if _count_gpus():
        device = name if ":" in name else f"cuda:{cluster.reserve_gpu() or 0}"
        if not (problem := _try_gpu(device)):
            return device, f"The learner uses {device}, {torch.cuda.get_device_name(device)}."
    elif name == "auto" and not any(NVIDIA_GPUS.glob("*")):
        return "cpu", USES_CPU
    elif torch.version.cuda:
        problem = f"CUDA {torch.version.cuda} finds none. Check the driver and CUDA_VISIBLE_DEVICES"
    else:
        problem = "this torch is built without CUDA. Install a CUDA build to use it"
    if name != "auto":
        raise InputError(f"--device {name} needs a GPU, but {problem}. Or use --device cpu.")
    return "cpu", f"{USES_CPU} There is a GPU, but {problem}."


def _count_gpus() -> int:
    """Return the number of GPUs that CUDA itself finds."""
    import torch

    if not torch.cuda.is_available():
        return 0
    # Until CUDA is initialised, torch asks NVML, which also counts cards that CUDA cannot use.
    try:
        torch.cuda.init()
    except RuntimeError:
        return 0
    return torch.cuda.device_count()


def _try_gpu(device: str) -> str | None:
    """Run one kernel on the device. Return the cause and the remedy if that fails.

    A build of torch has kernels only for some generations of GPU, and still lists the others.
    """
    import torch

    try:
        torch.ones(1, device=device).add_(1).item()
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        return (
            f"torch cannot run on {device} ({cause}). "
            "Check that the card is free, and that this build of torch supports it"
        )
    return None


def _may_have_gpu() -> bool:
    """Look for a GPU's files. Asking torch would be surer, but it takes seconds to load."""
    return any(NVIDIA_GPUS.glob("*")) or any(any(DEVICE_FOLDER.glob(x)) for x in GPU_FILES)
