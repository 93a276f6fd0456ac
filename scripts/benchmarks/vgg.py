"""Prints the chips a second of the paper's encoder. Random weights take as long as trained ones."""

import sys
import time

import torch
from torchvision.models import vgg16


def chips_a_second(count: int, device: str) -> float:
    network = vgg16(weights=None).eval().to(device)
    chips = torch.rand(count + 1, 1, 3, 224, 224)
    with torch.inference_mode():
        network(chips[0].to(device)).cpu()
        start = time.perf_counter()
        for chip in chips[1:]:
            network(chip.to(device)).cpu()
    return count / (time.perf_counter() - start)


if __name__ == "__main__":
    print(chips_a_second(int(sys.argv[1]), sys.argv[2]))
