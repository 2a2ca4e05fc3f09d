"""Short ways to make a dataset and to look at its rows."""

from sdrformula.data import from_formula

STATEFUL = (
    "y ~ scale(b) + poly(b, 2):g + ns(b, 3) + I(b/np.std(b) - mean(a)) + factor(a) + cut(b, 3)"
    " + as.numeric(factor(g)) + twice(b, k)"
)

SCOPE = {"twice": lambda x, k: k * x, "k": 2}


def make(data, formula="y ~ .", **options):
    return from_formula(formula, data, {}, **options)


def rows(dataset):
    return dataset.source.rows("")


def x_of(dataset):
    return dataset.source.rows("").x


def columns(dataset):
    return dataset.source.schema.columns
