"""Small seeded data sets."""

from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
DATA = ROOT / "data"
MODELS = ROOT / "tests" / "models"


def blobs(rows=120, columns=4, classes=2, seed=0, spread=1.0):
    """Overlapping Gaussian classes of equal size, shuffled."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(rows) % classes
    return rng.normal(size=(classes, columns))[y] + spread * rng.normal(size=(rows, columns)), y


def wave(rows=120, columns=4, seed=0):
    """A noisy regression."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    return x, np.sin(2 * x[:, 0]) + x[:, -1] / 2 + 0.2 * rng.normal(size=rows)


def for_estimator(name, rows=120, columns=4, seed=0):
    return wave(rows, columns, seed) if name.endswith("SVR") else blobs(rows, columns, seed=seed)


def write_csv(path, x, y=None):
    """Columns x0, x1, ... and label, with every digit."""
    names = [f"x{column}" for column in range(x.shape[1])] + ["label"] * (y is not None)
    rows = x.tolist() if y is None else [[*row, label] for row, label in zip(x.tolist(), y.tolist(), strict=True)]
    Path(path).write_text("".join(",".join(map(str, row)) + "\n" for row in [names, *rows]))
    return path
