"""How many worker processes a job gets, and on which devices.

One Python process reads far fewer tiles a second than a large GPU captions, so several share such a GPU.
Each reads for itself, and no pixels pass between processes.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import psutil

from rs_caption.model.devices import Gpu, usable_cores

# What a further worker on a GPU needs, and the work that repays its start.
_CORES, _MEMORY, _GPU_MEMORY, _TILES = 2, 4 << 30, 5 << 30, 5000


class Machine(NamedTuple):
    cores: int
    free_memory: int

    @classmethod
    def this_one(cls) -> Self:
        return cls(usable_cores(), psutil.virtual_memory().available)


def assign_devices(
    device: str, workers: int | None, gpus: Sequence[Gpu], tiles: int, machine: Machine
) -> list[str]:
    """One for each worker. With no number of `workers` given, each GPU gets at least one."""
    if not gpus:
        return [device] * (workers or 1)
    affordable = min(machine.cores // _CORES, machine.free_memory // _MEMORY, tiles // _TILES)
    a_gpu = min(affordable // len(gpus), *(gpu.free_memory // _GPU_MEMORY for gpu in gpus))
    return [gpus[number % len(gpus)].device for number in range(workers or len(gpus) * max(1, a_gpu))]
