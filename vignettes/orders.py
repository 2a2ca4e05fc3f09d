# %% [markdown]
# # Two families, and what each order sees
#
# Yuexiao Dong's *A note on moment-based sufficient dimension reduction estimators* sorts the moment
# methods into two families. Within each, the order says which power of the standardised
# predictors z is averaged.
#
# | Order | Inverse cumulants of z given y | Stein's lemma: y times a polynomial in z |
# |---|---|---|
# | 1 | `sir` | `ols` |
# | 2 | `save` | `phdy` |
# | 3 | `sat` | `yc` |
# | 4 | | `stein4` |
#
# The first family aims at the central space, which holds every way in which y depends on x. The
# second aims at the central mean space, which holds only E(y | x).
#
# ## Six links
#
# Each response below depends on one of six normal predictors, u. The first four are the Hermite
# polynomials of degree 1 to 4, each of which is orthogonal to all the others. In the fifth, only
# the spread of y depends on u. The last has two classes in which u has equal means and equal
# variances.

# %% alt="The six responses against the one predictor that they depend on"
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from sdrformula import SDR, sdr, subspace_distance

links = {
    "linear": lambda u, e: u + e / 2,
    "quadratic": lambda u, e: (u**2 - 1) / 2**0.5 + e / 2,
    "cubic": lambda u, e: (u**3 - 3 * u) / 6**0.5 + e / 2,
    "quartic": lambda u, e: (u**4 - 6 * u**2 + 3) / 24**0.5 + e / 2,
    "spread": lambda u, e: u * e,
    "bands": lambda u, e: 1.0 * (u * (u**2 - 2 * np.log(2)) > 0),
}

rng = np.random.default_rng(0)
u, e = rng.normal(size=(2, 500))
figure, axes = plt.subplots(2, 3, figsize=(8, 4.2), sharex=True, layout="constrained")
for ax, (name, link) in zip(axes.flat, links.items(), strict=True):
    ax.scatter(u, link(u, e), s=5, color="#0072B2", alpha=0.5, linewidths=0)
    ax.set_title(name)
plt.show()

# %% [markdown]
# ## Who sees what
#
# For each link and method, we draw 40 samples of 5,000 rows, and count how often the leading
# direction falls within 15° of u.

# %% alt="A table of how often each method finds the direction of each link"
methods = ["sir", "save", "sat", "ols", "phdy", "yc", "stein4", "pooled"]
found = pd.DataFrame(0.0, index=list(links), columns=methods)
for _ in range(40):
    x, e = rng.normal(size=(5000, 6)), rng.normal(size=5000)
    for name, link in links.items():
        for method in methods:
            cosine = SDR(link(x[:, 0], e), x, method).fit().params.loc["x1", "Dir1"]
            found.loc[name, method] += 100 / 40 * (cosine > np.cos(np.radians(15)))

figure, ax = plt.subplots(figsize=(7, 3.4), layout="constrained")
ax.imshow(found, cmap="Blues", vmin=0, vmax=120, aspect="auto")
for (i, j), percent in np.ndenumerate(found):
    ax.text(j, i, f"{percent:.0f}", ha="center", va="center", color="w" if percent > 60 else "k")
for edge in (2.5, 6.5):
    ax.axvline(edge, color="white", linewidth=6)
ax.set_xticks(range(len(methods)), methods)
ax.set_yticks(range(len(links)), links)
ax.set_title("Samples in which the direction is found (%)")
plt.show()

# %% [markdown]
# - **Stein's family reads one degree at a time.** `ols`, `phdy`, `yc` and `stein4` each find the
#   polynomial of their own order, and the others only by luck. None finds `spread`, whose mean is
#   flat. The higher the order, the more rows it takes.
# - **Slices see more at each order**, because a slice is itself a nonlinear function of y. SIR
#   finds the cubic, and fails only where the link is symmetric or the class means are equal. SAVE
#   finds everything that changes a variance, `spread` included.
# - **Only a third order finds `bands`.**
# - **`pooled`** adds orders 1 to 3 in one kernel, and finds all six.
#
# ## Why `sat` misses the linear link
#
# Slicing on a linear response shrinks the noise along the true direction, so the published
# third-order kernel ranks that direction last. `adjust=True` standardises within slices
# first. A distance of 0 is perfect, and 1.41 is a right angle.

# %%
x, e = rng.normal(size=(5000, 6)), rng.normal(size=5000)
for name in ("bands", "linear"):
    for adjust in (False, True):
        res = SDR(links[name](x[:, 0], e), x, "sat", adjust=adjust).fit()
        distance = subspace_distance(res.basis(1), [1, 0, 0, 0, 0, 0])
        print(f"{name:6}  adjust={adjust!s:5}  distance {distance:.2f}")

# %% [markdown]
# ## Convex concepts
#
# Let y say whether x falls in a convex set that involves only a few directions: here a triangle in
# two of ten. Normal predictors confined to a convex set lose variance along it, and keep all of it
# elsewhere. Vempala (2010) used this to learn such sets, and the method is a case of pHd.

# %%
df = pd.DataFrame(rng.normal(size=(2000, 10)), columns=[f"x{j}" for j in range(1, 11)])
angles = np.radians([90, 210, 330])
df["inside"] = (df[["x1", "x2"]] @ np.array([np.cos(angles), np.sin(angles)]) < 1).all(axis=1)

fits = {
    "sir": sdr("inside ~ .", df),
    "convex": sdr("inside ~ .", df, "convex"),
    "convex, positives only": sdr("~ . - inside", df[df.inside], "convex"),
}
for name, res in fits.items():
    distance = subspace_distance(res.basis(2), np.eye(10)[:, :2])
    print(f"{name:22}  distance {distance:.2f}")

# %% alt="Two eigenvalues stand out; their scores show the triangle"
figure, (left, right) = plt.subplots(1, 2, figsize=(8.5, 3.6), layout="constrained")
fits["convex"].plot("scree", ax=left)
fits["convex"].plot("pairs", ax=right)
right.set_aspect("equal")
plt.show()

# %% [markdown]
# The triangle is centred, so both classes have the same mean and SIR finds nothing. `convex`
# recovers the plane. It can even do without the negative rows, but then the predictors must be
# known to be standard normal in the whole population.
#
# ## Sources
#
# The data are simulated. S. Vempala (2010), Learning convex concepts from Gaussian distributions
# with PCA, *FOCS*.
