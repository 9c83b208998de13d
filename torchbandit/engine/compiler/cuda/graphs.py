"""Replay a step that is too large to unroll, as a CUDA graph of torch's own operations."""

import numpy as np
import torch

from torchbandit.engine.block import Block
from torchbandit.engine.compiler.libraries import as_recorded
from torchbandit.engine.compiler.program import Program
from torchbandit.engine.metrics import SUMS, moments
from torchbandit.engine.setup import MAX_ROWS

# One launch takes this many steps. What is left of a round goes a step at a time.
STEPS_PER_LAUNCH = 16


class GraphLibrary:
    """Holds the graphs, and the tensors that they are tied to. Blocks are copied in and out."""

    def __init__(self, program: Program, groups: int) -> None:
        self.program, self.groups = program, groups
        self.graphs: dict[int, torch.cuda.CUDAGraph] = {}
        shape = groups, MAX_ROWS, 3, len(SUMS)
        self.rows = torch.zeros(shape, dtype=torch.float64, device=program.device)
        self.literals = program.literal_tensors()

    @torch.no_grad()
    def __call__(self, block: Block, start: int, end: int, rows: int) -> np.ndarray:
        given = as_recorded(self.program, block)
        with torch.cuda.device(self.program.device):
            if not self.graphs:
                self._capture(given)
            for own, tensor in zip(self.inputs, given, strict=True):
                own.copy_(tensor)
            for steps, times in zip(
                self.graphs, divmod(end - start, STEPS_PER_LAUNCH), strict=True
            ):
                for _ in range(times):
                    self.graphs[steps].replay()
            for own, tensor in zip(self.inputs[: len(self.program.carried)], given, strict=False):
                tensor.copy_(own)
        first = start // int(block.row_steps)
        return self.rows[:, first : first + rows].cpu().numpy()

    def _capture(self, given: list[torch.Tensor]) -> None:
        self.inputs = [tensor.clone() for tensor in given]
        self._step()  # Libraries set themselves up at their first call, which a graph cannot hold.
        pool = torch.cuda.graph_pool_handle()
        for steps in (STEPS_PER_LAUNCH, 1):
            self.graphs[steps] = graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, pool):
                for _ in range(steps):
                    self._step()

    def _step(self) -> None:
        named = {spec.name: x for spec, x in zip(self.program.inputs, self.inputs, strict=True)}
        row = (named["step"] // named["row_steps"]).view(1)
        results = self.program.replay(self.inputs, self.literals)
        # A result may be a view of another input, so all are copied before any is overwritten.
        pairs = zip(self.inputs, results, strict=False)
        for old, new in [(old, new.clone()) for old, new in pairs if new is not old]:
            old.copy_(new)
        sums = [named[f"metrics.{name}"] for name in SUMS]
        self.rows.index_copy_(1, row, moments(sums, self.groups)[:, None])
