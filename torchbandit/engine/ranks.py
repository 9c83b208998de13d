"""The share of all pulls that went to the best arm, the second best, and so on."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor

from torchbandit.engine.block import Block
from torchbandit.engine.metrics import MAX_RANKS, moments
from torchbandit.engine.setup import Setup
from torchbandit.engine.tally import Tally


def shares_by_rank(setup: Setup, blocks: Sequence[Block], uneven: bool) -> dict[str, np.ndarray]:
    """Return `share` and `share_se`, `(settings, ranks)`. `uneven` runs differ in length."""

    def tally(values: Callable[[Block], Tensor]) -> Tally:
        parts = (moments(values(b).unbind(1), b.layout.groups).cpu().numpy() for b in blocks)
        empty = Tally(setup.settings, 1, min(setup.env.arms, MAX_RANKS))
        return empty.of(blocks, (part[:, None] for part in parts))

    found = tally(lambda block: block.pulls_by_rank().double())
    steps = found.mean[:, 0].sum(1, keepdims=True) if uneven else setup.steps
    share = found.mean[:, 0] / steps

    def surplus(block: Block) -> Tensor:
        """A longer run has more pulls of every rank, which adds no error to their shares."""
        pulls, layout = block.pulls_by_rank().double(), block.layout
        settings = np.resize(block.settings, layout.groups).repeat(layout.width)
        return pulls - pulls.new_tensor(share[settings]) * pulls.sum(1, keepdim=True)

    error = (tally(surplus) if uneven else found).error()[:, 0]
    return {"share": share, "share_se": error / steps}
