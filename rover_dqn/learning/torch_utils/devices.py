"""Device selection, and the operations that differ between the CPU and CUDA."""

import re
from pathlib import Path

import numpy as np
import torch

from rover_dqn.errors import SettingsError

CPU = torch.device("cpu")


def select_device(name: str) -> torch.device:
    """Return the device for `name`, which is "cpu", "cuda" or "auto"."""
    if name == "cuda" and not torch.cuda.is_available():
        raise SettingsError(
            "device=cuda, but PyTorch finds no CUDA device. Set device to cpu or auto."
        )
    return torch.device("cuda") if name != "cpu" and torch.cuda.is_available() else CPU


def is_bfloat16_faster(device: torch.device) -> bool:
    return device == CPU and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def get_free_memory_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info()[0]
    [kilobytes] = re.findall(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())
    return int(kilobytes) * 1024


def copy_to_device(array: np.ndarray | torch.Tensor, device: torch.device) -> torch.Tensor:
    """Copy `array` without synchronizing. On the CPU the result shares its memory."""
    tensor = torch.as_tensor(array)
    if device.type == "cuda" and not tensor.is_cuda:
        tensor = tensor.pin_memory()
    return tensor.to(device, non_blocking=True)
