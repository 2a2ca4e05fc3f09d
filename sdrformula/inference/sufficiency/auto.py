"""The tests of an `auto` fit that are read from its own model, and so agree with its intervals."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from sdrformula.engine.threads import own_threads
from sdrformula.engine.types import Matrix
from sdrformula.estimators.forward.auto import AutoEstimate
from sdrformula.index.checks import dimension_pvalue, term_tests
from sdrformula.inference.sufficiency.tests import Restricted, Sufficiency


class ModelTests(Sufficiency):
    """Those of the predictors. The dimension has the independent check that every method gets."""

    @property
    def estimate(self) -> AutoEstimate:
        assert isinstance(self.fit.estimate, AutoEstimate)
        return self.fit.estimate

    def obstacle_to_predictors(self) -> str:
        return self.estimate.model(self.estimate.kept).obstacle

    @own_threads()
    def test_predictors(
        self, contrasts: Sequence[Matrix], d: int | None, start: Matrix | None = None
    ) -> list[Restricted]:
        model = self.estimate.model(self.estimate.kept)
        whiten = model.data.whiten[model.data.scale.kept]
        odds = partial(self.estimate.search.odds_against, d=self.estimate.kept)
        found = term_tests(model, [whiten.T @ contrast for contrast in contrasts], odds)
        return [Restricted(pvalue, statistic, None) for pvalue, statistic in found]


class AdjustedTests(ModelTests):
    """With covariates or an offset, every test is given those, and so needs the model's family."""

    cells = 0  # the model's link does not pass through every cell

    def obstacle(self, d: int) -> str:
        return "" if d > self.estimate.rank else self.estimate.model(d).obstacle

    def _test_dimension(self, d: int) -> float:
        return 1.0 if d >= self.estimate.rank else dimension_pvalue(self.estimate.model(d))

    def basis(self, d: int) -> Matrix:
        return np.linalg.qr(self.parts.to_z(self.estimate.basis(d))).Q

    def angle(self, d: int) -> float:
        return np.nan  # there are no other directions to hold these against

    def explained(self, d: int) -> float:
        return np.nan  # the spline's model knows nothing of the covariates

    def misdirected(self, d: int, shown: int | None = None) -> bool:
        return False
