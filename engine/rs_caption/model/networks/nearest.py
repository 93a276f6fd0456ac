"""CSMLF: the caption is the training sentence that lies nearest to the image, under a learnt metric."""

import torch
from torch import Tensor, nn

from rs_caption.model.card import AnyBackbone
from rs_caption.model.networks.decoder import SUMMARY_GAIN, Memory

NEAREST = 5
# Log probability lost for each place further off, so that the beam search keeps the order.
RANK_COST = 10.0


class NearestReader(nn.Module):
    """A Mahalanobis distance is a plain one after a linear map: this holds the one for images."""

    places: Tensor
    """Where the map for sentences put each training sentence."""
    sentences: Tensor
    """Each training sentence's words, then STOPs."""

    def __init__(self, backbone: AnyBackbone, sentences: int, max_words: int, width: int) -> None:
        super().__init__()
        self.image = nn.Sequential(nn.Dropout(0.3), nn.Linear(backbone.summary_size, width // 2))
        self.register_buffer("places", torch.zeros(sentences, width // 2))
        self.register_buffer("sentences", torch.zeros(sentences, max_words + 1, dtype=torch.int32))

    def forward(self, regions: Tensor, summary: Tensor, *_: Tensor) -> Memory:
        nearest = self.closeness(summary, self.places).topk(min(NEAREST, len(self.places))).indices
        words = self.sentences[nearest].float()
        ranks = torch.ones_like(words[:, :, 0]).cumsum(1) - 1
        return Memory(words, (-RANK_COST * ranks).exp()[:, None], summary[:, None, :1])

    def closeness(self, summary: Tensor, places: Tensor) -> Tensor:
        """Less the squared distance from each image to each place."""
        images = self.image(SUMMARY_GAIN * summary)
        return 2 * images @ places.T - images.square().sum(1, keepdim=True) - places.square().sum(1)


class Reciter(nn.Module):
    """Says the nearest sentences a word at a time, so that they come through the same beam search as any."""

    def __init__(self, words: int, regions: int) -> None:
        super().__init__()
        self.words, self.regions = words, regions

    def forward(
        self, words: Tensor, voices: Tensor, unsaid: Tensor, state: Tensor, *memory: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The state is the number of words said, then for each sentence whether they stray from it."""
        sentences, weights, _ = memory
        count, steps = sentences.shape[1], torch.ones_like(sentences[:, :1]).cumsum(2)
        said, strayed, rest = state[..., :1], state[..., 1 : 1 + count], state[..., 1 + count :]
        last, coming = ((steps == said + ahead).float() @ sentences.transpose(1, 2) for ahead in (0, 1))
        strayed = strayed + (last != words[..., None]).float()
        chances = weights * (strayed == 0)
        chances = chances / chances.sum(2, keepdim=True).clamp(min=1e-30)
        offered = coming[..., None] == torch.arange(self.words, device=words.device)
        gains = ((chances[..., None] * offered).sum(2) + 1e-30).log()
        attention = torch.ones_like(said).repeat(1, 1, self.regions) / self.regions
        return gains, attention, torch.cat([said + 1, strayed, rest], 2)
