"""What the site adds to the pages: typeset mathematics, and links for citations and names."""

from pathlib import Path

DOCS = Path(__file__).parents[1]
