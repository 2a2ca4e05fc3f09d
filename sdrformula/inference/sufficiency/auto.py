"""The tests of an `auto` fit. They are read from its own model, and so agree with its intervals."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from sdrformula.engine.threads import own_threads
from sdrformula.engine.types import Matrix
from sdrformula.estimators.forward.auto import AutoEstimate
from sdrformula.index.checks import dimension_pvalue, term_tests
from sdrformula.index.laws.base import ODDS
from sdrformula.inference.sufficiency.tests import Restricted, Sufficiency


class ModelTests(Sufficiency):
    """Each is given the covariates and the offset, on the scale of the model's family."""

    cells = 0  # its link is never made to pass through every cell

    @property
    def estimate(self) -> AutoEstimate:
        assert isinstance(self.fit.estimate, AutoEstimate)
        return self.fit.estimate

    def obstacle(self, d: int) -> str:
        return "" if d > self.estimate.rank else self.estimate.model(d).obstacle

    def obstacle_to_predictors(self) -> str:
        return self.obstacle(self.estimate.kept)

    def _test_dimension(self, d: int) -> float:
        if d >= self.estimate.rank:
            return 1.0
        # The search's evidence for more directions, less the odds against them.
        scores = self.estimate.scores
        odds = max(scores[d + 1 :]) - scores[d] + ODDS if d + 1 < len(scores) else 0.0
        return dimension_pvalue(self.estimate.model(d), odds)

    @own_threads()
    def test_predictors(
        self, contrasts: Sequence[Matrix], d: int | None, start: Matrix | None = None
    ) -> list[Restricted]:
        model = self.estimate.model(self.estimate.kept)
        whiten = model.data.whiten[model.data.scale.kept]
        odds = partial(self.estimate.search.odds_against, d=self.estimate.kept)
        found = term_tests(model, [whiten.T @ contrast for contrast in contrasts], odds)
        return [Restricted(pvalue, statistic, None) for pvalue, statistic in found]

    def basis(self, d: int) -> Matrix:
        model = self.estimate.model(d)
        return np.linalg.qr(self.parts.to_z(model.data.whiten @ model.basis)).Q

    def explained(self, d: int) -> float:
        search = self.estimate.search
        gain = search.optimum(d).state.evidence - search.optimum(0).state.evidence
        return float(-np.expm1(-2 * max(gain, 0) / search.problems[0].rows.w.sum()))

    def angle(self, d: int) -> float:
        return np.nan  # there are no other directions to hold these against

    def misdirected(self, d: int, shown: int | None = None) -> bool:
        return False
