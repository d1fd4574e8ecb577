"""What a run has to work with."""

import os
from typing import NamedTuple

import jax
import psutil


class Hardware(NamedTuple):
    """`workers` run chunks side by side, and each device has `memory` bytes."""

    platform: str
    devices: int
    workers: int
    memory: int

    @property
    def is_cpu(self) -> bool:
        return self.platform == "cpu"


def detect_hardware() -> Hardware:
    devices = jax.local_devices()
    if devices[0].platform != "cpu":
        memory = min(device.memory_stats()["bytes_limit"] for device in devices)
        return Hardware(devices[0].platform, len(devices), len(devices), memory)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return Hardware("cpu", len(devices), max(cores or 1, len(devices)), host_memory())


def host_memory() -> int:
    return psutil.virtual_memory().available
