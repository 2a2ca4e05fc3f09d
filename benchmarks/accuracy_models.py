"""Simulated regressions whose central space is known."""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import cos, exp, log, sign, sin, sqrt, tanh
from scipy.special import expit


def correlated(rng, n, p):
    lags = np.abs(np.subtract.outer(np.arange(p), np.arange(p)))
    return rng.standard_normal((n, p)) @ np.linalg.cholesky(0.7**lags).T


def dummies(rng, n, p):
    return np.c_[rng.standard_normal((n, p - p // 2)), rng.random((n, p // 2)) < 0.3]


def curved(rng, n, p):
    x = rng.standard_normal((n, p))
    x[:, 1] = 0.6 * x[:, 1] + 0.6 * x[:, 0] ** 2
    x[:, 3] = 0.6 * x[:, 3] + np.abs(x[:, 0] + x[:, 2])
    return x


LAWS = {
    "normal": lambda rng, n, p: rng.standard_normal((n, p)),
    "correlated": correlated,
    "uniform": lambda rng, n, p: rng.uniform(-1, 1, (n, p)),
    "skewed": lambda rng, n, p: rng.exponential(size=(n, p)),
    "t5": lambda rng, n, p: rng.standard_normal((n, p)) / sqrt(rng.chisquare(5, (n, 1)) / 5),
    "dummies": dummies,
    "curved": curved,
}


class Sample(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    basis: np.ndarray
    classes: bool = False


class Model(NamedTuple):
    """`respond(u, e, rng)` gives y from d standardised indices u[0], u[1], … and normal e."""

    name: str
    d: int
    respond: Callable
    law: str = "normal"
    n: int = 400
    p: int = 10
    classes: bool = False

    def draw(self, replication: int) -> Sample:
        rng = np.random.default_rng([zlib.crc32(self.name.encode()), replication])
        x = LAWS[self.law](rng, self.n, self.p)
        basis = np.linalg.qr(rng.standard_normal((self.p, self.d)))[0]
        u = sqrt(self.n) * np.linalg.qr((x - x.mean(axis=0)) @ basis)[0].T
        y = self.respond(u, rng.standard_normal(self.n), rng)
        return Sample(x, np.asarray(y, float), basis, self.classes)


def contaminated(u, e, rng):
    return u[0] + u[1] ** 2 + e * np.where(rng.random(len(e)) < 0.05, 30, 0.5)


def three_classes(u, e, rng):
    return np.argmax(3 * np.array([u[0], u[1], -u[0]]) + rng.gumbel(size=(3, len(e))), axis=0)


def two_branches(u, e, rng):
    return sign(2 * u[0] + e) * log(abs(2 * u[1] + 4 + rng.standard_normal(len(e))))


def mixture(u, e, rng):
    return np.where(rng.random(len(e)) < 0.5, 2 * u[0], 2 * u[1]) + 0.3 * e


STANDARD = [
    Model("M1", 2, lambda u, e, _: u[0] / (0.5 + (u[1] + 1.5) ** 2) + 0.5 * e),
    Model("M2", 2, lambda u, e, _: u[0] * (u[0] + u[1] + 1) + 0.5 * e),
    Model("M3", 2, lambda u, e, _: cos(2 * u[0]) - cos(u[1]) + 0.5 * e),
    Model("M4", 1, lambda u, e, _: u[0] ** 3 - 3 * u[0] + 0.5 * e),
    Model("M5", 3, lambda u, e, _: u[0] * u[1] * u[2] + 0.5 * e),
    Model("M6", 2, lambda u, e, _: 0.5 * u[0] + 0.5 * e * exp(u[1])),
]

WIDER = [
    Model("linear", 1, lambda u, e, _: u[0] + e, "correlated", n=200),
    Model("wave", 1, lambda u, e, _: sin(3 * u[0]) + 0.3 * e, "uniform"),
    Model("step", 1, lambda u, e, _: sign(u[0] - 0.3) + 0.4 * e, "skewed", n=200),
    Model("kinks", 2, lambda u, e, _: abs(u[0]) + np.maximum(u[1], 0) + 0.3 * e, "t5"),
    Model("cone", 2, lambda u, e, _: sqrt(u[0] ** 2 + u[1] ** 2) + 0.3 * e, "skewed"),
    Model("bump", 2, lambda u, e, _: 3 * exp(-(u[0] ** 2)) + tanh(u[1]) + 0.4 * e, "curved"),
    Model("growth", 2, lambda u, e, _: u[0] * exp(u[1] / 2) + 0.5 * e, "dummies"),
    Model("three", 3, lambda u, e, _: u[0] + sin(2 * u[1]) + u[2] ** 2 / 2 + 0.4 * e, "uniform"),
    Model("four", 4, lambda u, e, _: u[0] * u[1] ** 2 + u[2] * u[3] + 0.5 * e),
    Model("precise", 2, lambda u, e, _: sin(u[0]) + u[1] ** 2 + 0.02 * e, n=200),
    Model("small", 2, lambda u, e, _: u[0] + u[1] ** 2 + 0.5 * e, n=60, p=5),
    Model("wide", 2, lambda u, e, _: 2 * sin(u[0]) + u[1] ** 2 + 0.5 * e, "correlated", p=30),
    Model("lognormal", 1, lambda u, e, _: exp(1.5 * u[0] + e), "t5", n=200),
    Model("spread", 1, lambda u, e, _: e * (0.3 + abs(u[0])), "uniform"),
    Model("fan", 2, lambda u, e, _: u[0] ** 2 + e * expit(2 * u[1]), "correlated"),
    Model("branches", 2, two_branches),
    Model("mixture", 2, mixture),
    Model("cauchy", 1, lambda u, e, r: 2 * sin(u[0]) + 0.5 * r.standard_cauchy(len(e)), n=200),
    Model("outliers", 2, contaminated),
    Model("counts", 2, lambda u, e, r: r.poisson(exp(0.7 * u[0] + cos(1.5 * u[1])))),
    Model("censored", 1, lambda u, e, _: np.maximum(u[0] + 0.5 * e, 0), "skewed", n=200),
    Model("ratings", 2, lambda u, e, _: np.clip(np.round(u[0] * (1 + u[1]) + 0.5 * e), -2, 2)),
    Model("binary", 1, lambda u, e, _: u[0] + 0.5 * e > 0.5, "dummies", n=200, classes=True),
    Model("xor", 2, lambda u, e, _: u[0] * u[1] + 0.2 * e > 0, classes=True),
    Model("classes", 2, three_classes, classes=True),
]

NOISE = [
    Model("normal noise", 0, lambda u, e, _: e),
    Model("skewed noise", 0, lambda u, e, _: exp(e), "skewed", n=200),
    Model("heavy noise", 0, lambda u, e, r: r.standard_t(2, len(e)), "t5", p=20),
    Model("count noise", 0, lambda u, e, r: r.poisson(1, len(e)), "dummies", n=100, p=5),
    Model("coin", 0, lambda u, e, _: e > 0.5, "uniform", classes=True),
]
