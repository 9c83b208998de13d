"""How well a log covers a policy, judged by the importance weights w = π(a | x) / propensity."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

# The mean weight is off if it is this many standard errors from 1, and more than rounding explains.
ERRORS, ROUNDING = 3.0, 0.01
# Weights are lopsided if so few rows make up their variance, each so many times the mean.
HEAVY_ROWS, HEAVY_WEIGHT = 10.0, 8.0
FEW_EFFECTIVE_ROWS, LOW_SHARE, ENOUGH_ROWS = 10, 0.05, 1000


@dataclass(frozen=True)
class Overlap:
    """What the weights of one policy say.

    >>> Overlap.of(np.array([4.0, 0, 0, 0])).effective_rows
    1.0

    Attributes:
        effective_rows: (Σw)² / Σw², the number of equally weighted rows that is worth as much.
        mean: The mean weight. It is 1 on average if the log tries all that the policy does.
        error: The standard error of `mean`.
        heavy: Σw³ / Σw², the weight of the rows that the variance comes from.
        heavy_rows: (Σw²)² / Σw⁴, the effective number of those rows.
    """

    rows: int
    effective_rows: float
    mean: float
    error: float
    heavy: float
    heavy_rows: float

    @classmethod
    def of(cls, weights: np.ndarray) -> Self:
        rows, largest = len(weights), float(weights.max())
        if largest == 0:
            return cls(rows, 0.0, 0.0, 0.0, 0.0, 0.0)
        shares = weights / largest  # Their powers cannot overflow.
        squares = np.square(shares)
        first, second, third = shares.sum(), squares.sum(), squares @ shares
        spread = math.sqrt(max(second - first**2 / rows, 0))
        return cls(
            rows,
            float(first**2 / second),
            float(largest * first / rows),
            largest * spread / rows,
            float(largest * third / second),
            float(second**2 / (squares @ squares)),
        )

    @property
    def short(self) -> bool:
        """Whether the log lacks a part of what the policy does."""
        return 1 - self.mean > max(ERRORS * self.error, ROUNDING)

    @property
    def excessive(self) -> bool:
        """Whether the weights are larger than true propensities allow."""
        return self.rows >= 100 and self.mean - 1 > max(2 * ERRORS * self.error, ROUNDING)

    @property
    def lopsided(self) -> bool:
        """Whether a few large weights make up the variance."""
        return self.heavy_rows < HEAVY_ROWS and self.heavy > HEAVY_WEIGHT * self.mean

    @property
    def unreliable(self) -> bool:
        """Whether the spread of the rows that were seen says too little about the others."""
        return self.short or self.lopsided or self.effective_rows < FEW_EFFECTIVE_ROWS

    @property
    def poor(self) -> bool:
        """Whether a reader should be told."""
        return self.unreliable or self.effective_rows < min(LOW_SHARE * self.rows, ENOUGH_ROWS)
