"""Results as people read them: labels, words and plots on what `inference` works out.

`summary`, `diagnosis`, `bootstrap`, `selection` and `prediction` each present one analysis, and
`plots` leads to the figures. `formats`, `markup`, `document` and `style` are what they share.
"""
