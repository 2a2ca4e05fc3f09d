"""One fit for each kind of response. `python -m tests.saving.samples` adds a missing file.

The files in format*/ are a promise to users. Never rewrite one: make the reader pass.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from sdrformula import SDR, sdr
from sdrformula.saving.file import VERSION

FOLDER = Path(__file__).with_name("format1")
CONTEXT = {"twice": lambda x: 2 * x}
STATEFUL = (
    "y ~ poly(a, 2) + scale(b):g + bs(c, 4) + ns(e, 2) + cut(f, 3) + yeo_johnson(w) + factor(k)"
    " + grade + I(a * b - mean(a)) + normal_scores(site %% 7) + twice(f) + np.tanh(b) + day"
)
FITS = {
    "numeric": ("y ~ a + b + c", {"method": "mave"}),
    "binary": ("hit ~ a + b + c", {"weights": "w"}),
    "classes": ("kind ~ a + b + g", {"method": "lad"}),
    "ordered": ("grade ~ a + b + c", {"method": "sparse"}),
    "several": ("cbind(y, factor(k)) ~ a + b + c", {}),
    "groups": ("y ~ a + b + c", {"group": "~ g + I(f > 0)", "cluster": "site"}),
    "censored": ("Surv(time, seen) ~ a + b + c", {"group": "g"}),
    "stateful": (STATEFUL, {"context": CONTEXT}),
    "arrays": (None, {"method": "save"}),
}


def table(n=240, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 5)), columns=list("abcef"))
    data["g"], data["k"] = rng.choice(["north", "south"], n), rng.integers(1, 4, n)
    data["w"], data["site"] = rng.gamma(3, size=n), rng.integers(7_654_000, 7_654_080, n)
    data["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 999, n), "D")
    data["y"] = np.sin(data.a) + np.exp(data.b / 2) + (data.g == "south") + rng.normal(size=n) / 4
    data["hit"] = (data.a + rng.normal(size=n) > 0).astype(int)
    data["kind"] = np.where(data.a + rng.normal(size=n) > 0.5, "u", np.where(data.b > 0, "v", "w"))
    data["grade"] = pd.cut(data.a + rng.normal(size=n), [-9, -1, 1, 9], labels=["low", "mid", "hi"])
    data["time"] = rng.exponential(size=n) ** np.exp(data.b / 2) * np.exp(-data.a)
    return data.assign(seen=rng.random(n) < 0.7)


def fit(name, data):
    formula, options = FITS[name]
    if formula is None:
        return SDR(data.y.to_numpy(), data[list("abc")].to_numpy(), numdir=2, **options).fit()
    return sdr(formula, data, numdir=2, **options)


def new_rows(name, stored):
    """Rows for a sample, from their columns as JSON."""
    new = pd.DataFrame(stored).astype({"day": "M8[us]"})
    return new[list("abc")].to_numpy() if name == "arrays" else new


def requests(name, numdir):
    """The options of `predict` that a sample is tried with."""
    more = [{"proba": True}] * (name in ("classes", "ordered"))
    more += [{"times": [0, 0.1, 1, 5]}] * (name == "censored")
    return [{"d": d} | own for d in (None, *range(numdir + 1)) for own in [{}, *more]]


def answers(name, res, new):
    """Tables of all that a loaded model gives, by name."""
    numdir = min(res.numdir, 2)
    found = {f"predict {own}": res.predict(new, **own) for own in requests(name, numdir)}
    for d in range(1, numdir + 1):
        found |= {f"transform {d}": res.transform(new, d), f"tidy {d}": res.tidy(d, 0.9)}
    return found | {"params": res.params, "loadings": res.loadings()}


def main():
    (folder := FOLDER.with_name(f"format{VERSION}")).mkdir(exist_ok=True)
    data = table()
    rows = data.sort_values("f")[20::50].assign(a=[0.1, -1, np.nan, 0.7, 1.5])
    stored = json.loads(rows.astype({"day": str}).reset_index(drop=True).to_json(orient="records"))
    for name in FITS:
        if not (path := folder / f"{name}.json").exists():
            (res := fit(name, data)).save(path)
            expected = {"new": stored, "summary": str(res.summary()).splitlines()}
            for key, value in answers(name, res, new_rows(name, stored)).items():
                text = pd.DataFrame(value).to_json(orient="split", double_precision=15)
                expected[key] = json.loads(text)
            lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in expected.items())
            path.with_suffix(".expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
