"""The functions of x that the residuals of a null model are set against, a block at a time."""

from collections.abc import Iterator
from math import prod

import numpy as np
from scipy.linalg import lapack, solve_triangular

from sdrformula.engine.cells import times
from sdrformula.engine.hermite import Hermite
from sdrformula.engine.spectrum import pseudo_inverse_root
from sdrformula.engine.subsample import spaced
from sdrformula.engine.types import Matrix
from sdrformula.index.checks import tempered
from sdrformula.inference.sufficiency.model import NullModel, row_products
from sdrformula.inference.sufficiency.scores import Block, Scores, SignFlips

MOST_VALUES, LEAST_WIDTH, MOST_WIDTH = 6e6, 30, 1000  # of one block's terms
FAVOURED = 6.0  # the share of a method's own order above 2, where location has 4 and spread 2

Factor = tuple[Matrix, int]  # columns, and the order of their Hermite polynomials


def dimension_blocks(model: NullModel, order: int, first: bool) -> Iterator[Block]:
    """Does y depend on w, the directions that u leaves out?

    Location is tried against trends in w that may change with u, against squares and products of
    w, and against an `order` above 2. Spread and shape are tried against trends and squares.
    """
    scores, (location, others) = Scores(model), families(model)
    w, u = whitened(model, times(model.sample.z, model.complement)), tempered(model.u)
    # Against no direction, the trend in one feature has a test of its own, with most of the level.
    for_trend = 2 if u.size or len(location) > 1 else 0.25
    share = 1 / (for_trend + 2 + FAVOURED * (order > 2) + 2 * bool(others))
    trend = products(model, (w, 1), (_with_ones(u), 1))
    yield for_trend * share, SignFlips.of(scores, location, trend, first)
    squares = products(model, (w, 2))
    yield 2 * share, SignFlips.of(scores, location, squares, first)
    if others:
        yield share, SignFlips.of(scores, others, products(model, (w, 1)), first)
        yield share, SignFlips.of(scores, others, squares, first)
    if order > 2:
        higher = products(model, (np.sqrt(2) * np.hstack([w, u]), order))
        yield share * FAVOURED, SignFlips.of(scores, location, higher, first)


def families(model: NullModel) -> tuple[range, range]:
    located = model.sample.located
    return range(located), range(located, model.features.shape[1])


def whitened(model: NullModel, w: Matrix) -> Matrix:
    """What u leaves of w, whitened and tempered. A direction that u fixes becomes 0."""
    if model.sample.hazards:
        model = NullModel(model.sample.predictable(), model.basis, model.knots)
    root = model.sample.root
    w = model.centred(root * w)
    return tempered(times(w, pseudo_inverse_root(w.T @ w / model.sample.nobs, 1e-8)) / root)


def _with_ones(u: Matrix) -> Matrix:
    return np.column_stack([np.ones(len(u)), u])


def products(model: NullModel, *factors: Factor) -> Matrix:
    """T, the products of these factors: over all the groups, and within each."""
    sample = model.sample
    if len(sample.groups) > 1:
        factors = (*factors, (_with_ones(sample.membership), 1))
    most = max(int(min(MOST_VALUES / sample.n, MOST_WIDTH)) // sample.located, LEAST_WIDTH)
    if prod(Hermite(order).width(x.shape[1]) for x, order in factors) > min(most, sample.n):
        return sample.root * _low_rank(factors, min(most, sample.n))
    columns = sample.root
    for x, order in factors:
        columns = row_products(columns, Hermite(order).explicit(x).T)
    return columns


def _low_rank(factors: tuple[Factor, ...], width: int) -> Matrix:
    """Columns with nearly the same inner products between rows, by Nyström's method.

    They are exact if every row is a landmark.
    """
    landmarks = spaced(len(factors[0][0]), width)
    gram = np.asarray(prod(Hermite(order).gram(x[landmarks], x) for x, order in factors))
    tolerance = 1e-9 * gram[:, landmarks].diagonal().max()
    factor, pivots, rank, _ = lapack.dpstrf(gram[:, landmarks], tol=tolerance, lower=1)
    columns = np.zeros_like(gram)
    columns[:rank] = solve_triangular(factor[:rank, :rank], gram[pivots[:rank] - 1], lower=True)
    return columns.T
