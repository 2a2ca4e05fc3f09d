"""R's formula language: text to trees (`syntax`), trees to terms (`terms`) and to values."""
