"""What '|' and '^' mean to fixest and lme4, and what to write here. These only word errors."""

from sdrformula.data.formula.syntax import Call, Constant, Name, Node, deparse, nested, quote, walk


def bar_advice(call: Call) -> str:
    """For ``x | firm + year``, ``(1 | firm)`` and the like."""
    left, right = call.args
    start = f"{call.function!r} is not supported between terms."
    if call.function == "||" or isinstance(left, Constant):
        unit = next((quote(part.name) for part in walk(right) if isinstance(part, Name)), "id")
        return (
            f'{start} For a random effect, write cluster="{unit}", which allows for dependent '
            'rows; or take it as fixed, in covariates= with method="auto". For "or", use I(a | b).'
        )
    return (
        f'{start} For fixed effects, write covariates="~ {_fixed_effects(right)}" with '
        'method="auto". For a random effect, use cluster=; for strata, group=. '
        "Put a logical expression inside I()."
    )


def _fixed_effects(node: Node) -> str:
    match node := nested(node):
        case Call("+", (first, second)):
            return f"{_fixed_effects(first)} + {_fixed_effects(second)}"
        case Call("^"):
            names = (quote(part.name) for part in walk(node) if isinstance(part, Name))
            return f"interaction({', '.join(names)}, drop = TRUE)"
        case Call("[", (unit, slope)):
            return f"factor({deparse(unit)})/{deparse(slope)}"
    return f"factor({deparse(node)})"


def power_advice(call: Call) -> str:
    """For an exponent that is no whole number."""
    text, (base, exponent) = deparse(call), call.args
    advice = (
        f"In {text}, ^ crosses terms, so it needs a whole number. For a power, write I({text})."
    )
    if isinstance(base, Name) and not isinstance(exponent, Constant):
        advice += f" For fixest's combinations of levels, write {_fixed_effects(call)}."
    return advice


def second_tilde_advice(formula: Node) -> str:
    """For ``y ~ x | firm | price ~ cost``."""
    is_iv = any(isinstance(part, Call) and part.function == "|" for part in walk(formula))
    return "A formula has only one '~'." + " Instrumental variables are not supported." * is_iv
