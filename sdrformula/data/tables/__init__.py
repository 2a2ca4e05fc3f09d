"""The user's arrays and frames, as `Table`s of `Column`s. Nothing here knows of formulas."""
