"""Alike patches share a token, so that the later blocks have less to do (after Bolya et al., 2023).

Every second token is a guest, and finds the host that it costs least to join. The cheapest moves are made.
The cost is Ward's: how unlike the two are, times how many patches that would blur.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from rs_caption.model.backbone import Backbone


class Merger:
    """For one pass over a batch. The class token stays first, and alone."""

    def __init__(self, backbone: Backbone) -> None:
        self._backbone = backbone
        self._owners: Tensor | None = None
        """For each of the first tokens, the place of the one that now stands for it."""
        self._sizes = torch.empty(0)

    def merged(self, tokens: Tensor, left: int, view: Callable[[Tensor], Tensor]) -> Tensor:
        """With `left` patch tokens. Likeness is judged on their `view`."""
        if self._owners is None:
            order = torch.from_numpy(self._backbone.chequered).to(tokens.device, non_blocking=tokens.is_cuda)
            self._owners = order.expand(len(tokens), -1)
            tokens, self._sizes = self.unmerged(tokens), torch.ones_like(self._owners, dtype=torch.float32)
        unmerged = self.unmerged(tokens).float()
        self._owners = _moves(view(tokens).float(), self._sizes, left).gather(1, self._owners)
        # Products, since on a GPU a scattered sum adds in no fixed order.
        members = (torch.arange(left + 1, device=tokens.device)[:, None] == self._owners[:, None]).float()
        self._sizes = members.sum(2)
        # A plain mean would be shorter than any token that the next block has met.
        lengths = members @ unmerged.norm(dim=2, keepdim=True) / self._sizes[..., None]
        return (functional.normalize(members @ unmerged, dim=2) * lengths).to(tokens.dtype)

    def unmerged(self, tokens: Tensor) -> Tensor:
        """The class token, and a token for each patch."""
        return tokens if self._owners is None else tokens.take_along_dim(self._owners[..., None], 1)


def _moves(tokens: Tensor, sizes: Tensor, left: int) -> Tensor:
    """Each token's new place: the class token, the hosts, then the guests that stay alone."""
    guests, hosts = functional.normalize(tokens[:, 1:], dim=2).unflatten(1, (-1, 2)).unbind(2)
    costs = (1 - guests @ hosts.mT) / (1 / sizes[:, 1::2, None] + 1 / sizes[:, None, 2::2])
    least, joined = costs.min(2)
    half, places = hosts.shape[1], torch.arange(left, device=tokens.device).expand(len(tokens), -1)
    of_guests = joined.scatter(1, least.topk(left - half).indices, places[:, half:])
    return functional.pad(torch.stack([of_guests, places[:, :half]], 2).flatten(1) + 1, (1, 0))
