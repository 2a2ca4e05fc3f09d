"""The response as a smooth function of a few indices u: for `auto`, the tests and `predict`.

kernel        a basis of functions of u, with their gradients
regression    penalised least squares on any basis, by evidence
process       the two together, with the search for length scales
multinomial   classes, as a run of least-squares problems
weights       how much a row counts: case weights, extreme rows, clusters
kinds         what `predict` learns for each kind of response, and its loss
smoother      that for every response, with no rows left in it
"""
