"""The call as text: what it says, that R can run it, and that dr then gives our fit."""

import numpy as np
import pytest

from sdrformula import SDR, SDRError, sdr
from tests.rcheck.cases import FRAME, MODEL, N, fit
from tests.rtools import has_r_package, run_r

ODD = 'x` + stop("ran") + `\n"y'
DATA = FRAME.assign(gap=FRAME.c.mask(FRAME.index == 7), **{ODD: FRAME.c, "my g": FRAME.g})
X, y = FRAME[["a", "b", "c"]].to_numpy(), FRAME.y.to_numpy()
HALF = np.arange(N) % 5 > 0


@pytest.mark.parametrize(
    ("name", "ending"),
    [
        ("sir, default slices", 'method = "sir"'),
        ("save", 'subset = w > 0.7, method = "save", nslices = 4'),
        ("sir, groups", 'group = ~g, method = "sir", nslices = c(3, 2)'),
        ("sir, equal pooled groups", 'group = ~g, method = "sir", pool = TRUE'),
        ("ire, weights", 'weights = w, method = "ire", nslices = 3, numdir = 1'),
    ],
)
def test_text(name, ending):
    assert fit(name).to_r().splitlines()[0] == f"dr({MODEL}, data = data, {ending})"


def test_the_frame_can_be_named():
    assert "data = `my data`" in fit("sir").to_r("my data")
    with pytest.raises(SDRError, match="name that the data frame has in R"):
        fit("sir").to_r(FRAME)


def test_comments_say_what_r_lacks():
    call, *comments = (
        sdr("y ~ np.tanh(a) + np.log(w)", FRAME, weights=np.ones(N)).to_r().split("\n")
    )
    assert call.startswith("dr(y ~ `np.tanh(a)` + log(w), data = data, weights = .weights,")
    assert comments[0] == "# `np.tanh(a)` was computed in Python: add it as a column."
    assert comments[1].startswith("# .weights stands for the array")


def test_row_positions_count_from_one():
    assert "subset = c(0, 2, 3, 5) + 1," in sdr("y ~ a", FRAME, "ols", subset=[0, 2, 3, 5]).to_r()
    assert "subset = .subset + 1," in sdr(MODEL, FRAME, subset=np.arange(N) // 2).to_r()


def runnable_fits():
    """Fits on which dr is right, as long as it is asked the right question."""
    return [
        sdr("y ~ .", DATA[["y", "a", "b", ODD]], "save", nslices=4),
        sdr("log(w) ~ a * g + np.sqrt(w + b^2)", DATA, slicing="arc", chi2approx="wood"),
        sdr("y ~ a + b + gap", DATA, "phd", missing="drop", subset="np.abs(c) < 2 & g == 'u'"),
        sdr("kind ~ a + b + c", DATA),
        sdr("g ~ a + b + c", DATA, "phdy"),
        sdr("cbind(g, y) ~ a + b + c", DATA),
        sdr("cbind(y, y2) ~ a + b + c", DATA, nslices=[2, 3], numdir=2),
        sdr(MODEL, DATA, slicing=FRAME["count"]),
        sdr(MODEL, DATA, "save", group="my g", pool=True, nslices=[2, 4]),
        sdr(MODEL, DATA, "save", group="~ g + I(c > 0)", pool=True, subset=HALF),
        sdr(MODEL, DATA, "phdy", subset=[*range(0, 60, 2), 1, 1]),
        sdr(MODEL, DATA, "ire", nslices=4, steps=0),
        sdr("y ~ X", method="phdq"),
        sdr("y ~ X", method="save", group=FRAME.g.to_numpy(), pool=True),
        SDR(y, X, "ols").fit(),
    ]


SCRIPT = """
args <- commandArgs(TRUE)
data <- setNames(read.csv(args[1]), c({names}))
X <- unname(as.matrix(data[c("a", "b", "c")])); y <- data$y
data[c("x1", "x2", "x3")] <- X
.subset <- (seq_along(y) - 1) %% 5 > 0; .group <- data$g; .slices <- data$count
{setup}
for (call in parse(args[2])) cat(sprintf("%.17g", result(eval(call))), "\\n")
"""


def run_calls(fits, setup, tmp_path):
    DATA.to_csv(tmp_path / "data.csv", index=False, header=list(range(DATA.shape[1])))
    (tmp_path / "calls.R").write_text("\n".join(res.to_r() for res in fits) + "\n")
    names = ", ".join(
        f"rawToChar(as.raw(c{(*name.encode(), 0)}[-{len(name) + 1}]))" for name in DATA
    )
    script = SCRIPT.format(names=names, setup=setup)
    lines = run_r(script, tmp_path / "data.csv", tmp_path / "calls.R").splitlines()
    return [np.array(line.split(), float) for line in lines]


def test_base_r_finds_our_rows_and_columns(tmp_path):
    stand_in = """
    dr <- function(formula, data, subset, na.action, ...) {
      call <- match.call(expand.dots = FALSE)
      call$... <- NULL
      call[[1]] <- quote(model.frame)
      eval(call, parent.frame())
    }
    result <- function(frame) model.matrix(terms(frame), frame)[, -1]
    """
    fits = runnable_fits()
    for res, x in zip(fits, run_calls(fits, stand_in, tmp_path), strict=True):
        assert x == pytest.approx(res.model.exog.ravel("F"))


def test_dr_is_given_each_row_as_often_as_its_count(tmp_path):
    if not has_r_package("dr"):
        pytest.skip("the R package dr is not installed")
    fits = [
        sdr(MODEL, DATA, freq_weights="count"),
        sdr(MODEL, DATA, "save", freq_weights="count + 1", subset="a > -1"),
        sdr(MODEL, DATA, "phdy", freq_weights="count", subset=HALF),
        SDR(y, X, "ols", freq_weights=FRAME["count"]).fit(),
    ]
    setup = "library(dr); .counts <- data$count; result <- function(fit) fit$evalues"
    for res, values in zip(fits, run_calls(fits, setup, tmp_path), strict=True):
        assert values == pytest.approx(res.eigenvalues.to_numpy(), rel=1e-8, abs=1e-6), res


def test_dr_gives_our_fit(tmp_path):
    if not has_r_package("dr"):
        pytest.skip("the R package dr is not installed")
    setup = "library(dr); result <- function(fit) c(dr.basis(fit, 1), fit$evalues)"
    fits = runnable_fits()
    for res, numbers in zip(fits, run_calls(fits, setup, tmp_path), strict=True):
        direction, values = np.split(numbers, [len(res.params)])
        assert abs(direction @ res.basis(1).Dir1) == pytest.approx(1, abs=1e-7), res
        if res.eigenvalues is not None:
            assert values == pytest.approx(res.eigenvalues.to_numpy(), rel=1e-8, abs=1e-9), res
