"""From the user's formula and data to the rows that estimators read.

Each package uses only those before it: `tables` reads the user's data, `formula` gives R's terms
and values, `rows` makes x and y, and `lazy` does so a partition at a time. `encoding` repeats
the steps on new rows, and is saved in `plain` values. `dataset` is what the other layers see.
"""

from sdrformula.data.dataset import (
    Dataset,
    caller_scope,
    factor_columns,
    from_arrays,
    from_formula,
    normalized_formula,
)
from sdrformula.data.encoding import Encoding
from sdrformula.data.rows.model_matrix import Term
from sdrformula.data.rows.request import Names
from sdrformula.data.rows.variables import Variable
from sdrformula.data.tables.arrays import default_names
from sdrformula.data.tables.column import Column, all_finite
from sdrformula.data.tables.convert import as_column
from sdrformula.data.tables.misread import check_labels
from sdrformula.data.tables.survival import Surv, as_response, check_times
from sdrformula.data.tables.table import check_aligned

__all__ = [
    "Column",
    "Dataset",
    "Encoding",
    "Names",
    "Surv",
    "Term",
    "Variable",
    "all_finite",
    "as_column",
    "as_response",
    "caller_scope",
    "check_aligned",
    "check_labels",
    "check_times",
    "default_names",
    "factor_columns",
    "from_arrays",
    "from_formula",
    "normalized_formula",
]
