"""Write a fit as a call of R's dr, or run that analysis in dr and compare.

`call` says what dr is asked, `bridge` and `child` reach R, `reference` collects R's answers,
`compare` judges them with the help of `departures`, and `report` shows the verdict.
"""

from sdrformula.rcheck.bridge import MissingRError, RSession
from sdrformula.rcheck.call import to_r
from sdrformula.rcheck.compare import crosscheck
from sdrformula.rcheck.report import CrossCheck

__all__ = ["CrossCheck", "MissingRError", "RSession", "crosscheck", "to_r"]
