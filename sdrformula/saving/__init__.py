"""A fit's `Findings` as a JSON file, and back. docs/file-format.md is the promise that this keeps.

file        the envelope: format, version, checksum, size; and writing all or nothing
fields      reading values whose type and shape are checked
findings    the directions, the summary and the rest
predictors  the model that predicts, for each dimension
format1     what only files of format 1 have
"""

from sdrformula.saving.file import FilePath
from sdrformula.saving.findings import load_findings, save_findings

__all__ = ["FilePath", "load_findings", "save_findings"]
