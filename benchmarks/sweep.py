"""`auto` beside the GLM, on real analyses that are drawn by seed.

python -m benchmarks.sweep --seed 1 [--store FOLDER] [--only NAME ...] [--terms] [--intervals]

auto, glm, forest, boosting
    Held-out squared error, Brier score or discordance over four folds, as a share of that of using
    no predictors. The GLM is penalised: ridge, logistic or Cox's model; and for counts, the better
    of ridge and Poisson.
over_glm, over_best
    That of `auto` over the GLM's, and over the least of the three. Their means are geometric.
mean_auto, mean_sir
    The mean prediction over the mean of a non-negative y, in sample.
width
    The mean width of the intervals of `tidy()`'s first direction, over the unpenalised GLM's for
    the same standardised loadings. It is given where the GLM has a clear effect (p < 0.001), finite
    slopes and an adequate link: the square and cube of its index add nothing at 5%, nor for `lm`
    does the spread follow it, and neither forest nor boosting predicts more than 5% better.
bare
    1 if there are no intervals though the GLM has a clear effect, and 0 if there are.
both, ours, theirs, neither
    Terms that `drop1` and the unpenalised GLM find significant at 5%.
cover, q1 to q4, score
    Held-out coverage of 90% prediction intervals, in all and by quarter of the fitted mean, and
    their interval score over `lm`'s.
"""

import argparse
import pickle
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import sweep_peers
from benchmarks.simulate import print_header, print_row
from benchmarks.sweep_draw import Analysis, draw, load
from benchmarks.sweep_peers import LEVEL, Peers
from sdrformula import sdr

Figures = Iterator[tuple[str, float]]
AGREEMENT = {"both": (1, 1), "ours": (1, 0), "theirs": (0, 1), "neither": (0, 0)}
QUARTERS = ["q1", "q2", "q3", "q4"]


def held_out(analysis: Analysis, peers: Peers, intervals: bool) -> Figures:
    frame, bands = analysis.frame, []

    def learner(train, test):
        res, new = sdr(analysis.formula, frame.iloc[train], "auto"), frame.iloc[test]
        if intervals and analysis.is_numeric:
            bands.append(res.predict(new, interval="prediction", level=LEVEL))
        if analysis.has_classes:
            return res.predict(new, proba=True)[list(analysis.y.cat.categories)]
        return res.predict(new)

    error = sweep_peers.error(analysis, learner)
    yield "auto", error
    yield from peers.errors.items()
    yield "over_glm", error / peers.errors["glm"]
    yield "over_best", error / min(peers.errors.values())
    if bands:
        band = pd.concat(bands)
        y = analysis.y[band.index]
        covered = y.between(band["lwr"], band["upr"])
        yield "cover", covered.mean()
        quarter = pd.qcut(band["fit"].rank(method="first"), 4, QUARTERS)
        yield from covered.groupby(quarter, observed=True).mean().items()
        score = sweep_peers.interval_score(y, band["lwr"], band["upr"])
        yield "score", score / peers.interval_score


def in_sample(analysis: Analysis, peers: Peers, terms: bool) -> Figures:
    res = sdr(analysis.formula, analysis.frame, "auto")
    yield "d", res.dimension
    yield from mean_prediction(analysis, "auto", res)
    first = res.tidy().query("direction == 'Dir1'").set_index("term")
    widths = first["conf_high"] - first["conf_low"]
    if peers.clear:
        yield "bare", int(widths.isna().all())
    if peers.widths is not None and widths.notna().any():
        yield "width", widths.mean() / peers.widths[widths.dropna().index].mean()
    if terms and peers.pvalues.notna().all():
        ours, theirs = res.drop1()["pvalue"][analysis.terms] <= 0.05, peers.pvalues <= 0.05
        for name, (we, they) in AGREEMENT.items():
            yield name, int(((ours == we) & (theirs == they)).sum())


def mean_prediction(analysis: Analysis, method: str, res=None) -> Figures:
    if analysis.is_numeric and analysis.y.min() >= 0:
        res = res or sdr(analysis.formula, analysis.frame, method)
        yield f"mean_{method}", res.predict().mean() / analysis.y.mean()


def measure(analysis: Analysis, peers: Peers, terms: bool, intervals: bool) -> dict:
    n, p = analysis.design().shape
    row = {"kind": analysis.kind, "n": n, "p": p}
    parts = held_out(analysis, peers, intervals), in_sample(analysis, peers, terms)
    for figures in (*parts, mean_prediction(analysis, "sir")):
        try:
            row.update(figures)
        except Exception as error:  # one failure is a finding, and should not hide the rest
            row["failed"] = f"{type(error).__name__}: {error}"[:200]
    return row


def line(name: str, row: dict) -> str:
    cells = (f"{k}={v:.3f}" if isinstance(v, float) else f"{k}={v}" for k, v in row.items())
    return f"{name:<48} {' '.join(cells)}"


def geometric_mean(ratios: pd.Series) -> float:
    return np.exp(np.log(ratios).mean())


def summarize(rows: dict[str, dict]) -> None:
    names = ["over_glm", "over_best", "mean_auto", "mean_sir", "width", "bare", "failed", "n"]
    table = pd.DataFrame(rows.values(), rows).reindex(
        columns=[*names, "kind", "cover", *QUARTERS, "score", *AGREEMENT]
    )
    print("\nThe worst ten\n")
    for name in table["over_glm"].nlargest(10).index:
        print(line(name, rows[name]))
    parts = {"All": table, **dict(list(table.groupby("kind")))}
    parts["discrete predictors"] = table[table.index.str.endswith("/discrete")]
    parts["under 50 rows"] = table[table["n"] < 50]
    print()
    print_header("Analyses", "How many", "Over the GLM: worst", "mean", "Over the best of three")
    for name, part in parts.items():
        ratios = part["over_glm"].max(), *part[["over_glm", "over_best"]].apply(geometric_mean)
        print_row(name, len(part), *(f"{ratio:.2f}" for ratio in ratios))
    print()
    print_header("Measure", "Result")
    print_row("Over 1.10 times the GLM's error", (table["over_glm"] > 1.1).sum())
    for method in ("auto", "sir"):
        means = table[f"mean_{method}"]
        print_row(f"Mean prediction over mean, `{method}`", f"{means.min():.2f}–{means.max():.2f}")
    width, bare = table["width"].dropna(), table["bare"].dropna()
    widths = f"{width.median():.2f} / {width.max():.2f}, of {len(width)}"
    print_row("Interval width over the GLM's: median / worst", widths)
    print_row("No intervals, where the GLM has a clear effect", f"{bare.sum():.0f} of {len(bare)}")
    if table["both"].notna().any():
        counts = " / ".join(f"{table[name].sum():.0f}" for name in AGREEMENT)
        print_row("Terms significant for both / us alone / the GLM alone / neither", counts)
    if table["cover"].notna().any():
        cover = table["cover"]
        spread = f"{cover.mean():.0%} ({cover.min():.0%}–{cover.max():.0%})"
        print_row("Coverage of 90% prediction intervals", spread)
        print_row("By quarter", " / ".join(f"{table[q].mean():.0%}" for q in QUARTERS))
        print_row("Interval score over `lm`'s", f"{geometric_mean(table['score']):.2f}")
    print_row("Analyses with an error", table["failed"].notna().sum())


def stored(folder: Path | None, key: str, compute: Callable):
    if folder is None:
        return compute()
    path = folder / f"{key.replace('/', '-')}.pickle"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(compute()))
    return pickle.loads(path.read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=102)
    parser.add_argument("--store", type=Path, help="keeps the draw and the other learners' results")
    parser.add_argument("--only", nargs="+", help="parts of names, or kinds of response")
    parser.add_argument("--terms", action="store_true", help="compare drop1 with the GLM's")
    parser.add_argument("--intervals", action="store_true", help="score prediction intervals")
    parser.add_argument("--peers-only", action="store_true", help="fill the store, and stop")
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # of dropped columns, and the other learners' convergence
    key = f"seed-{args.seed}-{args.count}"
    analyses = stored(args.store, key, partial(draw, args.seed, args.count))
    if args.only:
        analyses = [a for a in analyses if any(w in a.name or w == a.kind for w in args.only)]
        drawn = {analysis.name for analysis in analyses}
        analyses += [load(w) for w in args.only if w.count("/") >= 2 and w not in drawn]
    rows = {}
    for analysis in analyses:
        peers = stored(args.store, analysis.name, partial(sweep_peers.measure, analysis))
        if args.peers_only:
            print(line(analysis.name, {"n": len(analysis.frame)} | peers.errors), flush=True)
        else:
            rows[analysis.name] = measure(analysis, peers, args.terms, args.intervals)
            print(line(analysis.name, rows[analysis.name]), flush=True)
    if rows:
        summarize(rows)


if __name__ == "__main__":
    main()
