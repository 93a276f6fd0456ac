"""Set the search head's hub check from the training captions, as query bank normalisation does."""

import torch
from torch import Tensor
from torch.nn import functional

from rs_caption.model.networks.search_head import TYPICAL_CAPTIONS, HubCheck
from rs_caption.model.relevance import log_odds

FREE_SHARE = 0.2
"""A chip is left alone until it wins this share of the captions that an average chip wins."""
RIDGE = 1e-3


def set_hub_check(check: HubCheck, chips: Tensor, captions: Tensor, phrasings: Tensor) -> None:
    """Each argument holds unit vectors: of the chips that have captions, of those, and of the phrasings."""
    centres = captions[torch.randint(len(captions), (TYPICAL_CAPTIONS,))]
    for _ in range(3):  # k-means
        nearest = (captions @ centres.T).argmax(1)
        centres = functional.normalize((1e-6 * centres).index_add(0, nearest, captions), dim=1)
    shares = (nearest.bincount(minlength=TYPICAL_CAPTIONS) + 0.1) / len(captions)
    check.captions = centres
    check.offsets = (shares * len(chips) / FREE_SHARE).log() - log_odds(centres @ chips.T).logsumexp(1)
    spread = captions.T @ captions / len(captions) + phrasings.T @ phrasings / len(phrasings)
    check.retreat = -torch.linalg.solve(spread + RIDGE * torch.eye(len(spread)), captions.mean(0))
