"""Dimension and coordinate tests for any method that can say where its `Evidence` lies.

A hypothesis gets the smallest of its sign-flip p-values, times their number.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from math import nan

import numpy as np

from sdrformula.core.batch import Batch
from sdrformula.core.blocks import tiles
from sdrformula.core.fit import Fit, Method
from sdrformula.core.hermite import squared_norms
from sdrformula.core.hypothesis import Test
from sdrformula.core.signflip import Hypothesis, sign_flip
from sdrformula.core.source import MappedSource, Source
from sdrformula.core.spectrum import complete
from sdrformula.core.types import Matrix, Tensor
from sdrformula.errors import DataError
from sdrformula.methods.evidence import Evidence, Refit, Split
from sdrformula.methods.fitted import spectrum
from sdrformula.methods.wide_split import WideSplits

SECOND_OPINION = 0.2  # a p-value below this is checked against the directions of a robust refit
STACKED_VALUES = 2**15  # of z, in the coordinate tests that are worked out together


def dimension_tests(fit: Fit, evidence: Evidence, count: int) -> list[Test]:
    """For m = 0, …, count − 1, test that the fit's first m directions suffice.

    A few long rows, or thin slices, can turn a kernel's directions, and the test then rejects a
    true dimension. So the method is refitted to rows pulled in towards the sphere, and the larger
    p-value stands: it takes only one set of m directions to suffice.
    """

    def pvalues(vectors: Matrix, nulls: Sequence[int]) -> list[float]:
        splits = [Split(evidence, vectors[:, :m], vectors[:, m:]) for m in nulls]
        prepare = _preparer(evidence, vectors)
        each = _pvalues(evidence.source, prepare, [split.dimension_blocks for split in splits])
        return list(map(float, each))

    shown = pvalues(spectrum(fit).vectors, range(count))
    tests = [Test(nan, nan, pvalue) for pvalue in shown]
    doubtful = [m for m in range(1, count) if shown[m] < SECOND_OPINION]
    refit = evidence.refit or Refit(fit.method)
    robust = _robust_vectors(refit.method, fit.source, evidence, count) if doubtful else None
    if robust is not None:
        for m, pvalue in zip(doubtful, pvalues(robust, doubtful), strict=True):
            caveat = None
            if shown[m] < 0.01 and pvalue > 0.05:
                caveat = (
                    f"Dimension {m} passes only with directions refitted {refit.how}; those shown "
                    f"are less accurate. {refit.remedy}"
                )
            tests[m] = Test(nan, nan, max(shown[m], pvalue), caveat=caveat)
    return tests


def coordinate_tests(
    evidence: Evidence, contrasts: Sequence[Matrix], d: int | None = None
) -> list[Test]:
    """For each contrast C, test that no direction β has C′β ≠ 0.

    With `d`, the d combinations of F that U explains best also get a test of their own.
    """
    if WideSplits.suit(evidence):
        wide = WideSplits(evidence, evidence.scale.spans(contrasts), d)
        each = _pvalues(evidence.source, wide.prepare, wide.hypotheses())
    else:
        evidence = evidence._replace(cross=None) if d is None else evidence
        height = max(1, STACKED_VALUES // (evidence.source.n * evidence.scale.p))
        runs = (list(run) for _, run in groupby(contrasts, np.shape))
        stacks = (np.array(run[i]) for run in runs for i in tiles(len(run), height))
        splits = [Split(evidence, *evidence.scale.split(stack), d) for stack in stacks]
        each = _pvalues(evidence.source, _preparer(evidence), [s.coordinate_blocks for s in splits])
    return [Test(nan, nan, pvalue) for pvalue in np.hstack(each).tolist()]


def _standardiser(evidence: Evidence, rotation: Matrix | None = None) -> Callable[[Batch], Matrix]:
    scale, frames = evidence.scale, evidence.frames
    if frames is None:
        turned = scale if rotation is None else replace(scale, whiten=scale.whiten @ rotation)
        return lambda rows: turned.z(rows.x)
    return lambda rows: frames.centre(scale.z(rows.x), rows.group)


def _robust_vectors(
    method: Method, source: Source, evidence: Evidence, count: int
) -> Matrix | None:
    p, standardise = evidence.scale.p, _standardiser(evidence)

    def pull_in(rows: Batch) -> Matrix:
        z = standardise(rows)
        return z / np.sqrt(p / 2 + squared_norms(z))[:, None]

    try:
        basis = method.fit(MappedSource(source, pull_in, p), count).basis(count - 1)
    except DataError:  # the first opinion then stands
        return None
    return complete(np.linalg.qr(basis).Q)


def _preparer(evidence: Evidence, rotation: Matrix | None = None) -> Callable[[Batch], Batch]:
    standardise, features = _standardiser(evidence, rotation), evidence.features
    return lambda rows: rows._replace(x=standardise(rows), y=features(rows))


def _pvalues(
    source: Source, prepare: Callable[[Batch], Batch], hypotheses: list[Hypothesis]
) -> list[Tensor]:
    each = sign_flip(source, prepare, hypotheses)
    return [(len(pvalues) * pvalues).min(axis=0, initial=1.0) for pvalues in each]
