"""What `chips.prepared` does, for a batch and on the device."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rs_caption.model.chips import Chip


def prepared_on(device: torch.device, chips: Sequence[Chip], size: int, posed: bool) -> Tensor:
    """Bytes, as (chips, size, size, 3)."""
    alike = defaultdict(list)
    for place, chip in enumerate(chips):
        alike[chip.shape].append(place)
    if len(alike) > 1:
        batch = torch.empty((len(chips), size, size, 3), dtype=torch.uint8, device=device)
        for places in alike.values():
            batch[places] = prepared_on(device, [chips[place] for place in places], size, posed)
        return batch
    # From pinned memory, the copy runs while the next chips are gathered.
    staged = torch.empty((len(chips), *chips[0].shape), dtype=torch.uint8, pin_memory=device.type == "cuda")
    np.stack(chips, out=staged.numpy())
    batch = staged.to(device, non_blocking=device.type == "cuda")
    return _posed(batch, size) if posed else _resized(batch, size)


def _posed(batch: Tensor, size: int) -> Tensor:
    green = batch[..., 1]
    down, across = (_moment(green.sum(axis))[:, None, None, None] for axis in (2, 1))
    batch = torch.where(down < 0, batch.flip(1), batch)
    batch = torch.where(across < 0, batch.flip(2), batch)
    transposed, upright = _resized(batch.transpose(1, 2), size), _resized(batch, size)
    return torch.where(across.abs() > down.abs(), transposed, upright).contiguous()


def _moment(profiles: Tensor) -> Tensor:
    length = profiles.shape[1]
    return (profiles * torch.arange(1 - length, length, 2, device=profiles.device)).sum(1)


def _resized(batch: Tensor, size: int) -> Tensor:
    """With antialiasing, torch's bicubic kernel is Pillow's."""
    if batch.shape[1:3] == (size, size):
        return batch
    planes = batch.permute(0, 3, 1, 2).contiguous().float()
    planes = functional.interpolate(planes, (size, size), mode="bicubic", antialias=True)
    return planes.round().clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous()
