"""Several methods on one formula, side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from sdrformula.api import SDR
from sdrformula.engine.fit import Fit, Method, check_support
from sdrformula.engine.source import MemorySource
from sdrformula.engine.types import Seed, Vector
from sdrformula.errors import SDRError, UnsupportedError, check_count, generator
from sdrformula.estimators import MethodSpec, method_class, option_names, resolve
from sdrformula.inference.crossval import cross_validated_error
from sdrformula.inference.folds import leading
from sdrformula.inference.references import reference_errors
from sdrformula.inference.scores import agreement
from sdrformula.inference.selection import suggest_dimension
from sdrformula.specification import ROW_OPTIONS, is_binomial

DEFAULT_METHODS = ("sir", "save", "directional", "phdy")


def compare(
    formula: str,
    data: Any = None,
    methods: Sequence[MethodSpec] | Mapping[str, MethodSpec] | None = None,
    *,
    d: int | None = None,
    folds: int | None = 5,
    references: bool | None = None,
    rng: Seed = None,
    **options: Any,
) -> pd.DataFrame:
    """Fit several methods to the same rows, and tabulate what they find and how well it predicts.

    Parameters
    ----------
    formula
        As for `sdr`.
    data
        As for `sdr`.
    methods
        Names or estimators, or a dict of them under your own labels. By default, those of "sir",
        "save", "directional" and "phdy" that accept the data.
    d
        Judge every method at this dimension, not at the one that it suggests.
    folds
        For cross-validation; None skips it. All methods get the same folds.
    rng
        A seed or a numpy Generator. Without one, the folds are not random.
    references
        Whether cross-validation also scores two learners on all the columns. By default it does
        unless `d` is given, since they have no such dimension.
    **options
        Those of `sdr`. An option such as `nslices` goes to the methods given by name that take it.

    Returns
    -------
    DataFrame
        A row for each method, then the references: "linear" (ridge or logistic regression) and
        "boosting". `d` is the dimension that was scored, and `by` what chose it. That ends in
        "(4 or more)" when the choice stopped at `numdir`.
        `cv_r2` is the cross-validated R² of `predict`, with standard error `cv_se`. Each column
        `vs_<method>` is the smallest canonical correlation with that method's scores: 1 when the
        smaller subspace lies within the larger, NaN when either has no direction.
        A censored response has `cv_concordance` in place of `cv_r2`, and one reference, "cox".

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> from sdrformula import compare
    >>> df = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 3)), columns=["a", "b", "c"])
    >>> df["y"] = df.a**2
    >>> table = compare("y ~ .", df, ["save"])
    >>> table.d.to_dict()
    {'save': 1, 'linear': 3, 'boosting': 3}
    >>> table.cv_r2.index[table.cv_r2 > 0.7].tolist()
    ['save', 'boosting']
    """
    general = (*ROW_OPTIONS, "context", "numdir")
    shared = {name: options.pop(name) for name in general if name in options}
    if not isinstance(options.get("slicing", ""), str):
        shared["slicing"] = options.pop("slicing")
    if d is not None:
        check_count("d", d, 1)
        shared.setdefault("numdir", max(d, 4))
    seed = None if rng is None else int(generator(rng).integers(2**63))
    estimators = _estimators(DEFAULT_METHODS if methods is None else methods, options)
    # One reading of the response serves all: as trials, if any method is told that it is that.
    base = SDR.from_formula(formula, data, max(estimators.values(), key=is_binomial), **shared)
    if folds is not None and not isinstance(base.data.source, MemorySource):
        raise UnsupportedError("Cross-validation needs all rows in memory. Pass folds=None.")
    models = _supported(base, estimators, every=methods is not None)

    rows, bases = {}, []
    for label, model in models.items():
        fit = model.fit().raw
        rows[label] = row = _dimension(fit, d)
        basis = leading(fit, row["d"])
        bases.append(basis[:, basis.any(axis=0)])  # "sparse" gives zeros past what it selects
        if folds is not None:
            # A method that chooses its own dimension does so again in each fold.
            scored = None if row["by"].startswith("method") else row["d"]
            row |= _accuracy(cross_validated_error(fit, [scored], folds, seed)[:, 0], fit)
    if folds is not None and (d is None if references is None else references):
        for name, errors in reference_errors(fit, folds, seed).items():
            label = f"{name} (reference)" if name in rows else name
            rows[label] = {"d": fit.estimate.scale.p, "by": "all columns"} | _accuracy(errors, fit)
    agreements = agreement(base.data.source, fit.estimate.scale.mean, bases)
    versus = pd.DataFrame(agreements, list(models), [f"vs_{label}" for label in models])
    return pd.DataFrame.from_dict(rows, orient="index").join(versus).rename_axis("method")


def _dimension(fit: Fit, given: int | None) -> dict[str, Any]:
    if given is not None:
        check_count("d", given, 0, fit.numdir)
        return {"d": given, "by": "given"}
    d, by = suggest_dimension(fit)
    capped = d == fit.numdir < fit.estimate.most_directions
    return {"d": d, "by": f"{by} ({d} or more)" if capped else by}


def _accuracy(errors: Vector, fit: Fit) -> dict[str, float]:
    censored = fit.source.head().event is not None
    name, values = ("cv_concordance", 1 - errors / 2) if censored else ("cv_r2", 1 - errors)
    return {name: values.mean(), "cv_se": values.std(ddof=1) / len(values) ** 0.5}


def _supported(base: SDR, estimators: dict[str, Method], every: bool) -> dict[str, SDR]:
    """A model for each estimator that accepts the data. The first must, and with `every` all."""
    models: dict[str, SDR] = {}
    for label, method in estimators.items():
        model = base.update(method=method)
        if base.data.model.starts is not None:
            model.data = base.data
        try:
            check_support(method, model.data.source)
        except UnsupportedError:
            if every or not models:
                raise
        else:
            models[label] = model
    return models


def _estimators(
    methods: Sequence[MethodSpec] | Mapping[str, MethodSpec], options: dict[str, Any]
) -> dict[str, Method]:
    """Each estimator under its label, with those of the `options` that it takes."""
    if isinstance(methods, str | Method | type) or not len(methods):
        raise SDRError(f'methods must be a list such as ["sir", "save"], not {methods!r}.')
    pairs = methods.items() if isinstance(methods, Mapping) else [(None, m) for m in methods]
    estimators, unused = {}, dict(options)
    for label, spec in pairs:
        kind: type = method_class(spec)
        takes = () if isinstance(spec, Method) else option_names(kind)
        method = resolve(spec, {k: v for k, v in options.items() if k in takes and v is not None})
        unused = {k: v for k, v in unused.items() if k not in takes}
        if label is None:
            label = spec if isinstance(spec, str) else method.name
            if isinstance(spec, Method) and (own := spec.options().items()):
                label += f"({', '.join(f'{k}={v!r}' for k, v in own)})"
        if label in estimators:
            raise SDRError(f"The method {label!r} is listed twice.")
        estimators[label] = method
    for name in unused:
        raise SDRError(f"None of the methods given by name has the option {name}=.")
    return estimators
