"""Fits whose conversations with R are stored. Renew them with `python -m tests.rcheck.cases`."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from sdrformula import SDR, SDRWarning, sdr
from sdrformula.rcheck import RSession

STORED = Path(__file__).with_name("replies.json")
N = 72


def make_frame():
    rng = np.random.RandomState(3)  # whose stream NumPy never changes
    frame = pd.DataFrame(rng.normal(size=(N, 3)), columns=["a", "b", "c"])
    frame["y"] = frame.a + frame.b**2 + 0.5 * rng.normal(size=N)
    frame["y2"] = frame.c + rng.normal(size=N)
    frame["w"] = rng.uniform(0.5, 2, N)
    return frame.round(2).assign(
        g=np.resize(["v", "u"], N),  # the first to appear is not the first in order
        count=np.resize([1, 2, 3, 0], N),
        kind=pd.qcut(frame.y, 9, labels=list("kdbhcjaef")).astype(str),
    )


FRAME = make_frame()
MODEL = "y ~ a + b + c"
CASES = {
    "sir": {"nslices": 3},
    "sir, default slices": {},
    "sir, arc and wood": {"nslices": 5, "slicing": "arc", "chi2approx": "wood"},
    "sir, classes": {"formula": "kind ~ a + b + c"},
    "sir, labels": {"slicing": FRAME.y.round().clip(0, 2).to_numpy()},
    "sir, two responses": {"formula": "cbind(y, y2) ~ a + b + c", "nslices": [2, 3]},
    "sir, one predictor": {"formula": "y ~ a"},
    "sir, groups": {"group": "g", "nslices": [2, 3]},
    "sir, equal pooled groups": {"group": "g", "pool": True},
    "sir, whole weights": {"weights": "count", "nslices": 3},
    "save": {"method": "save", "nslices": 4, "subset": "w > 0.7"},
    "save, groups": {"method": "save", "group": "g", "numdir": 2},
    "save, pooled groups": {"method": "save", "group": "g", "pool": True},
    "save, weights": {"method": "save", "weights": "w", "nslices": 3},
    "phdy": {"method": "phdy"},
    "phdres, aliased": {"formula": "y ~ a + I(2 * a) + b + c", "method": "phd"},
    "phdres, weights": {"method": "phdres", "weights": "w"},
    "phdq": {"method": "phdq"},
    "ols": {"method": "ols"},
    "ols, whole weights": {"method": "ols", "weights": "count"},
    "ire": {"method": "ire", "nslices": 4},
    "ire, groups": {"method": "ire", "group": "g", "numdir": 1},
    "ire, weights": {"method": "ire", "nslices": 3, "weights": "w", "numdir": 1},
    "arrays": None,
}


def fit(name):
    if CASES[name] is None:
        return SDR(FRAME.y.to_numpy(), FRAME[["a", "b", "c"]].to_numpy(), nslices=3).fit()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SDRWarning)
        return sdr(**{"formula": MODEL, "data": FRAME} | CASES[name])


class Recorder:
    """Stands in for an `RSession`, and notes its replies."""

    def __init__(self, session):
        self.session, self.replies = session, []

    def call(self, function, **arguments):
        self.replies.append([function, self.session.call(function, **arguments)])
        return self.replies[-1][1]


class Replay:
    """Stands in for an `RSession`, and gives the stored replies."""

    def __init__(self, name):
        self.replies = json.loads(STORED.read_text())[name]

    def call(self, function, **arguments):
        return self.replies.pop([name for name, _ in self.replies].index(function))[1]


def record():
    lines = []
    with RSession() as session:
        for name in CASES:
            fit(name).crosscheck(session=(recorder := Recorder(session)))
            lines.append(f'"{name}": {json.dumps(recorder.replies, separators=(",", ":"))}')
    STORED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record()
