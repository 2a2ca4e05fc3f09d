"""The functions that a formula can call, under R's names and with R's arguments.

Each takes and gives `Column`s. A "." in the name of an argument is spelt "_".
"""

from sdrformula.data.formula.functions.bases import BASES
from sdrformula.data.formula.functions.everyday import ROWWISE
from sdrformula.data.formula.functions.factors import LEVEL_MAKERS, cut
from sdrformula.data.formula.functions.normalize import NORMALIZING
from sdrformula.data.formula.functions.operators import OPERATORS
from sdrformula.data.formula.functions.summaries import ENTANGLED, SUMMARIES
from sdrformula.data.formula.functions.values import FormulaFunction

# These learn from the rows of the fit. Each takes a `State`, which it fills on first use.
STATEFUL: dict[str, FormulaFunction] = {**LEVEL_MAKERS, "cut": cut, **BASES, **NORMALIZING}
# What these give or learn depends on how often each value occurs.
DISTRIBUTIONAL = {*BASES, *NORMALIZING, "mean", "median", "sd", "var", "IQR", "mad", "quantile"}
BUILT_IN: dict[str, FormulaFunction] = {
    **OPERATORS,
    **ROWWISE,
    **SUMMARIES,
    **ENTANGLED,
    **STATEFUL,
}

# NumPy's spellings of R's functions. They take R's rules for missing values.
NUMPY = {
    f"np.{f}": f for f in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")
}
NUMPY |= {"np.where": "ifelse", "np.minimum": "pmin", "np.maximum": "pmax"}
