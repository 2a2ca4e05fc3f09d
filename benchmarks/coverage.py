"""How often 95% bootstrap intervals hold the true loadings: python -m benchmarks.coverage [runs]"""

import sys

import numpy as np
from scipy.linalg import orthogonal_procrustes

from benchmarks.simulate import LAWS, generator, print_header, print_row
from sdrformula import SDR

P, NBOOT = 6, 199
# For a method and a dimension: the model, and y from the true scores and a normal error.
MODELS = {
    ("sir", 1): ("u₁ + e/2", lambda u, e: u[0] + e / 2),
    ("sir", 2): (
        "u₁/(0.5 + (u₂ + 1.5)²) + e/5",
        lambda u, e: u[0] / (0.5 + (u[1] + 1.5) ** 2) + e / 5,
    ),
    ("save", 1): ("u₁² + e/2", lambda u, e: u[0] ** 2 + e / 2),
    ("save", 2): ("u₁² + u₂² + e/2", lambda u, e: u[0] ** 2 + u[1] ** 2 + e / 2),
    ("phdres", 1): ("u₁² + e/2", lambda u, e: u[0] ** 2 + e / 2),
    ("phdres", 2): ("u₁u₂ + e/2", lambda u, e: u[0] * u[1] + e / 2),
}
# Rows, their law, and the correlation of neighbouring predictors.
DESIGNS = {
    "n = 200": (200, "normal", 0.0),
    "n = 400": (400, "normal", 0.0),
    "n = 1000": (1000, "normal", 0.0),
    "400, correlated": (400, "normal", 0.5),
    "400, t5": (400, "t5", 0.0),
}


def target(truth, estimate, root):
    """The true basis rotated onto the estimate, for x = z @ root and a `truth` on the z scale."""
    on_z = root @ estimate
    turn = orthogonal_procrustes(truth, on_z / np.linalg.norm(on_z, axis=0))[0]
    basis = np.linalg.solve(root, truth @ turn)
    return basis / np.linalg.norm(basis, axis=0)


def percent_covered(method, d, design, runs, nboot=NBOOT):
    n, law, rho = DESIGNS[design]
    rng, covered = generator(method, d, design), []
    root = np.linalg.cholesky(rho ** np.abs(np.subtract.outer(range(P), range(P)))).T
    for _ in range(runs):
        z = LAWS[law](rng, n, P)
        # Only along the axes do t5 predictors meet the methods' conditions.
        truth = np.linalg.qr(rng.normal(size=(P, d))).Q if law == "normal" else np.eye(P, d)
        y = MODELS[method, d][1]((z @ truth).T, rng.normal(size=n))
        boot = SDR(y, z @ root, method).fit().bootstrap(d, nboot, rng)
        true, (lower, upper) = (
            target(truth, boot.params.values, root).T.ravel(),
            boot.conf_int().T.values,
        )
        covered.append((lower <= true) & (true <= upper))
    return 100 * np.mean(covered)


def main(runs=250):
    print(f"Percent of loadings covered; p = {P}, {runs} runs of {NBOOT} resamples\n")
    print_header("Method", "d", "y", *DESIGNS)
    for (method, d), (model, _) in MODELS.items():
        cells = (f"{percent_covered(method, d, design, runs):.1f}" for design in DESIGNS)
        print_row(method, d, model, *cells)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
