"""A small real data set that needs no download."""

from torchbandit.envs.dataset import Dataset
from torchbandit.envs.examples import Scaling


class Digits(Dataset):
    """Name the digit in one of 1797 handwritten images, whose 8 x 8 pixels go from 0 to 1.

    The images are from Alpaydin and Kaynak's Optical Recognition of Handwritten Digits (UCI,
    1998), as scikit-learn ships them. `scaling` is as in `Dataset`.

    >>> problem = Digits().describe(runs=1)
    >>> problem.arms, problem.features
    (10, 64)
    """

    def __init__(self, scaling: Scaling = "none") -> None:
        from sklearn.datasets import load_digits  # It takes a second to import.

        pixels, digits = load_digits(return_X_y=True)
        super().__init__(pixels / 16, digits, scaling)
