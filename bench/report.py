"""Runs the benchmarks and rewrites the measured part of docs/performance.md, and its plot.

python -m bench.report                 run, then write
python -m bench.report RESULTS.json    write from earlier runs of pytest --benchmark-json
"""

import json
import os
import sys
import tempfile
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from statistics import geometric_mean

import pytest
from matplotlib.figure import Figure

from bench.cases import DENSE, FAMILY, MID_SIZED, MID_SIZED_TUNED, SUITE
from bench.test_corners import PEER_LIMIT

BENCH = Path(__file__).parent
DOCS = BENCH.parent / "docs"
BEGIN, END = "<!-- bench.report writes from here -->", "<!-- to here -->"


def table(header, rows):
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def times(ratio):
    return f"{ratio:.1f}x"


def machine(info):
    def installed(package):
        try:
            return f"{package} {version(package)}"
        except PackageNotFoundError:
            return f"no {package}"

    packages = ", ".join(map(installed, ["numba", "numpy", "scikit-learn", "scikit-learn-intelex"]))
    cpu = info["cpu"]
    vectors = "AVX-512" if "avx512f" in cpu["flags"] else "no AVX-512"
    hardware = f"{os.cpu_count()} cores of an {cpu['brand_raw']} (family {cpu.get('family')}, {vectors})"
    return f"Measured on {hardware} with Python {info['python_version']}, {packages}."


def fits(cases):
    rows, ratios = [], {}
    for name, case in cases.items():
        peer, theirs = min(case["peers"].items(), key=lambda item: item[1]["fit"])
        ratios[name] = theirs["fit"] / case["seconds"]
        limit = "" if case["limit"] is None else times(case["seconds"] / case["limit"])
        rows.append(
            [
                *(name, f"{case['seconds']:.3f}", f"{peer}: {theirs['fit']:.2f}", f"**{times(ratios[name])}**"),
                *(
                    f"{case['violation']:.1e} / {theirs['violation']:.1e}",
                    f"{case['memory']:.0f} / {theirs['memory']:.0f}",
                ),
                *(limit, times(case["one_thread"] / case["seconds"])),
                "" if case["serial"] is None else f"{case['serial'] / case['one_thread']:.0%}",
            ]
        )
    header = [
        "Case",
        "fastsvm, s",
        "Fastest peer, s",
        "Speed-up",
        "Violation, ours / peer's",
        "Added MB, ours / peer's",
    ]
    return table([*header, "Time over the limit", "All threads over one", "Serial share"], rows), ratios


def predictions(cases):
    rows, ratios = [], []
    for name, case in cases.items():
        best, (peer, estimator, model) = min(peer["predict"] for peer in case["peers"].values()), case["one_row"]
        ratios.append(best / case["predict"])
        batch = f"{case['predict']:.4f}", f"{best:.4f}", f"**{times(ratios[-1])}**"
        rows.append([name, *batch, f"{peer * 1e6:.0f}", times(peer / estimator), times(peer / model)])
    header = [
        "Case",
        "10,000 rows, s",
        "Fastest peer, s",
        "Speed-up",
        "One row: scikit-learn, µs",
        "Estimator",
        "Model",
    ]
    return f"{table(header, rows)}\n\nGeometric mean for batches: **{times(geometric_mean(ratios))}**."


def corners(cases):
    rows = []
    for name, case in cases.items():
        seconds = case.get("fit", [case["seconds"]])[0]
        ratios = [times(case[key][1] / case[key][0]) for key in ("fit", "predict", "one_row") if key in case]
        ratios = ratios or [f"over {PEER_LIMIT / seconds:.0f}x", "", ""]
        rows.append(
            [name, "{:,} x {:,}".format(*case["shape"]), f"{seconds * 1e3:.{2 if seconds < 0.01 else 0}f}", *ratios]
        )
    return table(["Setting", "Data", "Fit, ms", "Fit", "Predict", "One row"], rows)


def commands(result):
    rows = [
        [label, f"{ours:.2f}", f"{script:.2f}", f"{ours / script:.2f}"]
        for label, ours, script in [
            ("`train`", result["train"], result["script train"]),
            ("`predict`", result["predict"], result["script predict"]),
            ("`train`, first run, compiling", result["seconds"], result["script train"]),
        ]
    ]
    native = f" `svm-train`, a C++ program, takes {result['svm-train']:.3f} s." if "svm-train" in result else ""
    header = ["On 300 rows", "fastsvm, s", "pandas and scikit-learn, s", "Share"]
    return f"{table(header, rows)}\n\n`--help` takes {result['help']:.2f} s.{native}"


def larger_commands(cases):
    rows = [
        [
            *(name, f"{case['megabytes']:.0f}"),
            *(f"{case[command]:.2f} / {case['script ' + command]:.2f}" for command in ("train", "predict")),
            *(f"{case[command]:.2f}" for command in ("explain", "tune")),
        ]
        for name, case in cases.items()
    ]
    return table(["CSV file", "MB", "`train` / script, s", "`predict` / script, s", "`explain`, s", "`tune`, s"], rows)


def plot(points):
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    lines = {"fastsvm": {rows: point["seconds"] for rows, point in points.items()}}
    for rows, point in points.items():
        for peer, seconds in point["peers"].items():
            lines.setdefault(peer, {})[rows] = seconds
    for name, line in lines.items():
        axes.loglog(list(line), list(line.values()), "o-", label=name)
    axes.set(xlabel="rows (20 features, RBF, C = 1)", ylabel="seconds to fit")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(DOCS / "scaling.png", dpi=100)


def fits_and_mean(results, names):
    table, ratios = fits({name: results[name] for name in names})
    return f"{table}\n\nGeometric mean: **{times(geometric_mean(ratios.values()))}**."


def write(paths):
    runs, results = [json.loads(Path(path).read_text()) for path in paths], {}
    for test in (test for run in runs for test in run["benchmarks"]):
        key = next(iter((test["params"] or {"": None}).values()))
        results.setdefault(test["name"].split("[")[0], {})[key] = test["extra_info"] | {
            "seconds": test["stats"]["median"]
        }
    suite, family = ({name: results["test_case"][name] for name in names} for names in (SUITE, FAMILY))
    suite_table, ratios = fits(suite)
    means = [times(geometric_mean(ratios[name] for name in names)) for names in (SUITE, DENSE)]
    parts = [
        machine(runs[0]["machine_info"]),
        f"### Fit\n\n{suite_table}",
        f"Geometric mean: **{means[0]}**; over the first eight, which are dense, {means[1]}.",
        f"### Other formulations and kernels\n\n{fits(family)[0]}",
        f"### Mid-sized data\n\n{fits_and_mean(results['test_case'], MID_SIZED)}",
        f"### Mid-sized data that the solver was tuned on\n\n{fits_and_mean(results['test_case'], MID_SIZED_TUNED)}",
        f"### Predict\n\n{predictions(suite)}",
        f"### Corners, over scikit-learn\n\n{corners(results['test_corner'])}",
        f"### Whole commands\n\n{commands(results['test_small_file'][None])}",
        larger_commands(results["test_larger_file"]),
        "### Scaling\n\n![Seconds to fit against rows](scaling.png)",
    ]
    plot(results["test_rows"])
    page = (DOCS / "performance.md").read_text()
    (DOCS / "performance.md").write_text("\n\n".join([page.split(BEGIN)[0] + BEGIN, *parts, END + page.split(END)[1]]))


if __name__ == "__main__":
    if sys.argv[1:]:
        write(sys.argv[1:])
    elif "FASTSVM_BENCH_DATA" not in os.environ:
        sys.exit("Set FASTSVM_BENCH_DATA to the data folder that docs/performance.md describes.")
    else:
        with tempfile.TemporaryDirectory() as folder:
            files = [str(BENCH / f"test_{name}.py") for name in ("suite", "corners", "scaling", "commands")]
            if code := pytest.main([*files, f"--benchmark-json={folder}/results.json"]):
                sys.exit(code)
            write([f"{folder}/results.json"])
