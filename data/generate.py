"""Writes the example files in this folder. Their values are synthetic."""

from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent


def write(name, header, rows):
    (FOLDER / name).write_text("".join(",".join(map(str, row)) + "\n" for row in [header, *rows]))


def moons(rng, count):
    """Two interleaved half circles with noise."""
    upper, angle = rng.random(count) < 0.5, rng.random(count) * np.pi
    x = np.where(upper, np.cos(angle), 1 - np.cos(angle)) + 0.2 * rng.normal(size=count)
    y = np.where(upper, np.sin(angle), 0.5 - np.sin(angle)) + 0.2 * rng.normal(size=count)
    return list(zip(x.round(3), y.round(3), np.where(upper, "upper", "lower"), strict=True))


def rents(rng, count):
    """A regression with a category and gaps."""
    area, age, district = rng.integers(20, 140, count), rng.integers(0, 90, count), rng.integers(0, 3, count)
    rent = area * np.array([14, 11, 8])[district] * (1 + 0.3 * np.exp(-age / 15)) + 40 * rng.normal(size=count)
    ages = np.where(rng.random(count) < 0.05, "", age.astype(str))
    return zip(area, ages, np.array(["centre", "harbour", "suburb"])[district], rent.round(2), strict=True)


def churn(rng, count):
    """Customers in the order that they joined, of whom few leave. The monthly fee has no bearing on it."""
    joined = np.datetime64("2021-01-01") + np.sort(rng.integers(1000, size=count))
    plan, calls = rng.integers(3, size=count), rng.poisson(1.5, count)
    hours, fee = rng.gamma(4, 5, count).round(1), rng.normal(40, 8, count).round(2)
    risk = -4.9 + 0.9 * calls - 0.12 * (hours - 20) + np.array([0.5, -1, -2])[plan]
    left = np.where(rng.random(count) < 1 / (1 + np.exp(-risk)), "yes", "no")
    return zip(joined, np.array(["monthly", "yearly", "family"])[plan], calls, hours, fee, left, strict=True)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    write("moons.csv", ["x1", "x2", "label"], moons(rng, 300))
    write("moons_new.csv", ["x1", "x2", "label"], moons(rng, 10))
    write("rents.csv", ["area", "age", "district", "rent"], rents(rng, 300))
    write("churn.csv", ["joined", "plan", "complaints", "hours", "fee", "left"], churn(rng, 3000))
    write("textbook.csv", ["x1", "x2", "label"], [(3, 3, "+1"), (4, 3, "+1"), (1, 1, "-1")])
    write("xor.csv", ["x1", "x2", "label"], [(0, 0, "-1"), (0, 1, "+1"), (1, 0, "+1"), (1, 1, "-1")])
