"""Show a default that is a named constant by its value: ``numdir=4``, not ``numdir=NUMDIR``."""

import pkgutil

import griffe


def by_value(default, module):
    if isinstance(default, griffe.ExprName) and default.name.isupper():
        value = pkgutil.resolve_name(f"{module.path}:{default.name}")
        if isinstance(value, int | float | str):
            return repr(value)
    return default


class Defaults(griffe.Extension):
    def on_function(self, *, func, **_):
        for parameter in func.parameters:
            parameter.default = by_value(parameter.default, func.module)
