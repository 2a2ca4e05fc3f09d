"""From the user's formula and data to the rows that estimators read.

`table` takes a snapshot of the data, `formula` gives terms and values, `frame` chooses the rows,
`design` codes the columns, and `model` joins these steps. `replay` codes new rows.
Data too large for memory take the same steps a partition at a time: `partitions` reads them,
`survey` makes the first pass and `lazy` the later ones. `Dataset` is what other layers see.
"""

from sdrformula.data.arrays import default_names
from sdrformula.data.columns import Column, all_finite, as_column
from sdrformula.data.dataset import Dataset, caller_scope, from_arrays, from_formula
from sdrformula.data.design import Term
from sdrformula.data.request import Names
from sdrformula.data.variables import class_labels, factor_columns, group_codes, normalized_formula

__all__ = [
    "Column",
    "Dataset",
    "Names",
    "Term",
    "all_finite",
    "as_column",
    "caller_scope",
    "class_labels",
    "default_names",
    "factor_columns",
    "from_arrays",
    "from_formula",
    "group_codes",
    "normalized_formula",
]
