"""The law of Σ ψᵢ′ψⱼ over pairs i ≠ j, when each ψᵢ gets a random sign."""

from typing import NamedTuple

import numpy as np
from scipy import special

from sdrformula.core.types import Matrix, Tensor


class FlipLaw(NamedTuple):
    """The traces of G² and G³, for G the inner products ψᵢ′ψⱼ with 0 on the diagonal."""

    squares: Tensor
    cubes: Tensor

    @classmethod
    def from_terms(cls, psi: Matrix, own: Tensor) -> "FlipLaw":
        """From few terms on many rows: `psi` has a column for each, of squared length `own`."""
        gamma, own_squares = psi @ psi.mT, own * own
        crossed = gamma @ gamma - 3 * (psi * own[..., None, :]) @ psi.mT
        return cls(
            inner(gamma, gamma) - own_squares.sum(axis=-1),
            inner(crossed, gamma) + 2 * np.vecdot(own_squares, own),
        )

    @classmethod
    def from_pairs(cls, pairs: Matrix) -> "FlipLaw":
        """From the inner products themselves, which are overwritten."""
        np.einsum("...ii->...i", pairs)[:] = 0
        return cls(inner(pairs, pairs), inner(pairs.mT @ pairs, pairs))

    def sf(self, x: Tensor) -> Tensor:
        """The upper tail of the shifted χ² that has this variance and skewness."""
        sd = np.sqrt(2 * self.squares)
        df = 8 / np.maximum(8 * self.cubes / sd**3, 0.01) ** 2
        tail: Tensor = special.chdtrc(df, np.maximum(df + x / sd * np.sqrt(2 * df), 0))
        return tail


def inner(a: Matrix, b: Matrix) -> Tensor:
    """The sum of the entries of a * b, for each matrix of a stack."""
    total: Tensor = np.vecdot(a.reshape(*a.shape[:-2], -1), b.reshape(*b.shape[:-2], -1))
    return total
