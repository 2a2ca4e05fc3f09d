"""The local-linear estimators of Xia, Tong, Li and Zhu (2002): OPG and MAVE."""

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import ClassVar, Literal

import numpy as np

from sdrformula.engine.fit import Aim, Fit, Method, Support
from sdrformula.engine.solved import Solution
from sdrformula.engine.source import Source
from sdrformula.engine.threads import own_threads
from sdrformula.engine.types import Matrix, Vector
from sdrformula.errors import check_choice
from sdrformula.estimators.forward import local
from sdrformula.estimators.forward.base import ForwardEstimate, balanced_parts, forward_rows
from sdrformula.estimators.forward.features import central_features, feature_count, mean_features
from sdrformula.index.columns import within_groups
from sdrformula.index.laws.base import converge
from sdrformula.index.laws.rivals import rival_laws
from sdrformula.index.model import MOST_ROWS, IndexModel, sample_of
from sdrformula.index.rows import Rows, evidence_weights
from sdrformula.index.smooth import Form

START_ROWS = 5000
STEPS = 5
# Neighbourhood sizes to try, as multiples of the usual. Directions suffer more from small ones than
# predictions do, so a smaller one must predict better by a margin to be chosen.
MULTIPLES, HANDICAPS = np.array([0.5, 1, 2, 4]), np.array([1.02, 1, 0.998, 0.996])


@dataclass(frozen=True, kw_only=True)
class OPG(Method):
    """The outer product of gradients: eigenvectors of Σⱼ bⱼbⱼ′, for local-linear slopes bⱼ.

    Neighbours are found within the current estimate of the subspace, which is refined in turn. It
    asks nothing of the predictors' distribution. Each d is solved afresh.

    Parameters
    ----------
    space
        "mean" finds the directions that E(y | x) depends on. "central" finds those that the whole
        distribution depends on, and uses only the ranks of y.

    References
    ----------
    Xia, Y., Tong, H., Li, W. K. and Zhu, L.-X. (2002). An adaptive estimation of dimension
    reduction space. Journal of the Royal Statistical Society B 64, 363-410.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import OPG, SDR
    >>> x = np.random.default_rng(0).normal(size=(200, 4))
    >>> SDR(np.cos(2 * x[:, 2]), x, method=OPG()).fit().basis(1)["Dir1"].idxmax()
    'x3'
    """

    name = "opg"
    title = "Outer product of gradients"
    conditions = 0
    support: ClassVar[Support] = Support(groups=True, weights=True, multivariate=True)
    widening: ClassVar[float] = 1.4  # p slopes need more neighbours than a prediction does

    space: Literal["mean", "central"] = "mean"

    def __post_init__(self) -> None:
        check_choice("space", self.space, ("mean", "central"))

    @property
    def aim(self) -> Aim:
        return Aim(self.space)

    @own_threads()
    def fit(self, source: Source, numdir: int) -> "LocalEstimate":
        n, (columns, responses, *_), central = source.n, source.schema, self.space == "central"
        local.check_size(self.name, n, len(columns), _anchors(n), feature_count(responses, central))
        data = forward_rows(source, self.name)
        # To a bandwidth, identical rows are one with the weight of them all.
        rows = within_groups(data.rows)
        y, w = rows.y, evidence_weights(rows.w, np.ones(rows.n))
        f = central_features(responses, y, w) if central else mean_features(responses, y)
        rows = replace(rows, y=f, w=w)
        sample = rows.take(balanced_parts(y[:, 0], START_ROWS // 2)[0]).thinned(START_ROWS)
        return LocalEstimate(
            scale=data.scale,
            rank=len(data.variances),
            data=data,
            numdir=min(numdir, len(data.variances)),
            method=self,
            rows=rows,
            sample=sample,
            starts=local.descend(sample),
        )

    def notes(self, fit: Fit) -> list[str]:
        target = "mean" if self.space == "mean" else "whole distribution"
        return [f"These directions carry the {target} of the response."]

    def step(self, near: local.Neighbourhoods, basis: Matrix) -> Matrix:
        return local.gradient_axes(near)[:, : basis.shape[1]]


@dataclass(frozen=True, kw_only=True)
class MAVE(OPG):
    """Minimum average variance estimation: the B that minimises Σᵢⱼ wᵢⱼ(yᵢ − aⱼ − bⱼ′B′xᵢ)².

    It starts from `OPG`, and fits d slopes in each neighbourhood where that fits p.

    Parameters
    ----------
    space
        See `OPG`.

    References
    ----------
    Xia, Y., Tong, H., Li, W. K. and Zhu, L.-X. (2002). An adaptive estimation of dimension
    reduction space. Journal of the Royal Statistical Society B 64, 363-410.

    Examples
    --------
    >>> import numpy as np
    >>> from sdrformula import MAVE, SDR
    >>> x = np.random.default_rng(0).normal(size=(200, 4))
    >>> sorted(SDR(x[:, 0] + x[:, 3] ** 2, x, method=MAVE()).fit().basis(2).abs().idxmax())
    ['x1', 'x4']
    """

    name = "mave"
    title = "Minimum average variance estimation"
    widening = 1.1

    def step(self, near: local.Neighbourhoods, basis: Matrix) -> Matrix:
        return local.mave_step(near, basis)


@dataclass(frozen=True, eq=False, kw_only=True)
class LocalEstimate(ForwardEstimate):
    """`starts` has a rough basis for d = 1, 2, …, found on a `sample` of the `rows`."""

    method: OPG
    rows: Rows
    sample: Rows
    starts: list[Matrix]

    def solve(self, d: int) -> Solution:
        """Settle the start and the bandwidth on the sample, and then iterate on all the rows."""
        rows, sample, basis, n = self.rows, self.sample, self.starts[d - 1], len(self.rows.z)
        usual, anchors = local.usual_size(sample), _anchors(n)
        for _ in range(2):
            basis = local.gradient_axes(local.neighbourhoods(sample, basis, 200, usual))[:, :d]
        errors = [local.prediction_error(sample, basis, 1500, usual * k) for k in MULTIPLES]
        multiple = self.method.widening * MULTIPLES[np.argmin(HANDICAPS * errors)]
        # Every row should be near several anchors, or it would go unused.
        size = max(multiple * local.usual_size(rows), 12 * n / anchors)
        steps, settled = 0, False
        while steps < STEPS and not settled:
            near = local.neighbourhoods(rows, basis, anchors, size)
            steps, last, basis = steps + 1, basis, self.method.step(near, basis)
            moved = np.sum((basis - last @ (last.T @ basis)) ** 2)
            settled = bool(moved < 0.01 / n)  # far below the sampling error
        return Solution(basis, iterations=steps, converged=settled)

    def gradient_sizes(self) -> Vector:
        basis, rows = self.solution(self.numdir).vectors, self.sample
        size = self.method.widening * local.usual_size(rows)
        return local.gradient_sizes(local.neighbourhoods(rows, basis, 1000, size), basis)

    def fit_model(self, d: int) -> IndexModel:
        """With the basis held fixed. For the central space, the spread too must have its say."""
        basis, (response, *others) = self.solution(d).vectors, self.data.schema.responses
        rows, law = sample_of(self.data.rows, self.data.schema, MOST_ROWS)[1], None
        if self.method.space == "central" and not others:
            u, form = rows.z @ basis, Form(apart=rows.group is not None)
            rivals = rival_laws(response, rows).items()
            states = (converge(own, u, replace(rows, y=y), form, {}) for own, y in rivals)
            law = max(states, key=attrgetter("evidence"))
        return IndexModel(self.data._replace(rows=rows), basis, law)


def _anchors(n: int) -> int:
    """Every row up to 2,500 of them; then fewer, down to 600, which keeps the work linear in n."""
    return min(max(20_000_000 // n, 600), 2500)
