"""The loop that runs compiled code."""

import numpy as np

from torchbandit.engine.block import Block, Watcher
from torchbandit.engine.compiler.libraries import Library
from torchbandit.engine.setup import Layout, Setup


class CompiledLoop:
    """Hands a block to a library, which takes all the steps."""

    compiled = True

    def __init__(self, setup: Setup, layout: Layout, library: Library, threads: int) -> None:
        self.setup, self.layout, self.library, self.threads = setup, layout, library, threads

    def advance(self, block: Block, start: int, end: int, watch: Watcher | None) -> np.ndarray:
        rows = len(self.setup.rows_between(start, end))
        if watch is None:
            return self.library(block, start, end, rows)
        parts = []
        if end - start > 1:
            parts.append(self.advance(block, start, end - 1, None)[:, : rows - 1])
        block.preview(watch)
        return np.concatenate([*parts, self.advance(block, end - 1, end, None)], 1)
