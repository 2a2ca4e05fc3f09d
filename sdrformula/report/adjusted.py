"""What `auto`'s summary adds: the covariates' effects, and whether the GLM would have done."""

from math import isnan

from sdrformula.data import Dataset
from sdrformula.engine.fit import Fit
from sdrformula.errors import UnsupportedError
from sdrformula.inference.effects import (
    LinkTest,
    covariate_effects,
    covariate_labels,
    effect_table,
    own_model,
)
from sdrformula.inference.sufficiency import LEVEL
from sdrformula.report import formats
from sdrformula.report.loadings import MOST_ROWS
from sdrformula.report.markup import Grid


def covariate_grids(fit: Fit, data: Dataset) -> tuple[list[Grid], list[str]]:
    """The table of γ, if there are covariates, and any sentences about it."""
    schema, notes = fit.source.schema, []
    if schema.absorbed:
        notes.append(
            f"{data.absorbed_label} has {len(schema.absorbed):,} levels, each with its own effect."
        )
    if not schema.covariates:
        return [], notes
    try:
        found = covariate_effects(fit)
    except UnsupportedError as error:
        return [], [*notes, str(error)]
    table = effect_table(found, covariate_labels(schema.covariates, data.classes[0]), 0.95)
    rows = [
        [
            label if isinstance(label, str) else f"{label[0]}: {label[1]}",
            *("" if isnan(value) else formats.effect(value) for value in values[:4]),
            formats.pvalue(values[4]),
        ]
        for label, values in zip(table.index, table.to_numpy().tolist(), strict=True)
    ]
    scale = own_model(fit, "").means[0].family.scale
    title = f"Covariates: effects on the {scale}" + " of y" * ("mean" in scale)
    if (classes := data.classes[0]) is not None:
        title += f" of {classes[1]}" if len(classes) == 2 else f" against {classes[0]}"
    title += f" (first {MOST_ROWS} of {len(rows)})" * (len(rows) > MOST_ROWS)
    header = ["", "estimate", "std err", "[0.025", "0.975]", "pvalue"]
    return [Grid(title, header, rows[:MOST_ROWS])], notes


def glm_sentences(test: LinkTest, plain: bool) -> list[str]:
    """`plain` says that the model itself has no more than the GLM has."""
    if isnan(test.pvalue):
        return []
    evidence = f"(link_test: p = {formats.pvalue(test.pvalue)})"
    if test.pvalue <= LEVEL:
        slight = ", though by too little to earn a bend here" * plain
        return [f"{test.glm} would not do {evidence}{slight}."]
    return [
        f"{test.glm} would do{'' if plain else ' for the mean, as far as can be told'} {evidence}."
    ]
