"""From a request and a table to the rows that estimators read.

`model_frame` evaluates the `request` and chooses the rows. `model_matrix` turns its predictors
into x, by R's `contrasts`, and `outcomes` turns the rest into arrays. `in_memory` runs these steps
on a whole table; `model` is the record of them, from which `new_rows` repeats them.
"""
