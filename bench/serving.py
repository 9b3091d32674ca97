"""The figures of docs/serving.md: python -m bench.serving onnx|compress|memory. It needs FASTSVM_BENCH_DATA."""

import sys
import tempfile
import time
import timeit
import tracemalloc
from pathlib import Path

import numpy as np

from bench.cases import CASES, synthetic
from fastsvm import SVC
from fastsvm.compress.compression import compress
from fastsvm.convert.onnx_export import export_onnx

NEW_ROWS = 4000


def best_time(work, rows, repeat=3):
    return min(timeit.repeat(lambda: work(rows), number=1, repeat=repeat))


def fitted(name):
    """The estimator, the rows that it was trained on, and others."""
    x, y = CASES[name].load()
    return SVC(**CASES[name].parameters).fit(x[:-NEW_ROWS], y[:-NEW_ROWS]), x[:-NEW_ROWS], x[-NEW_ROWS:]


def as_scikit_learns(estimator):
    """Its SVC with the same solution, which spares a slow fit and makes the work the same."""
    from sklearn import svm

    theirs = svm.SVC(gamma=estimator.gamma, probability=False).fit(estimator.support_vectors_[:2], estimator.classes_)
    theirs.support_vectors_ = estimator.support_vectors_
    theirs._n_support = estimator.n_support_
    theirs.dual_coef_ = estimator.dual_coef_
    theirs.intercept_ = estimator.intercept_
    return theirs


def onnx_speed():
    import onnxruntime
    from skl2onnx import to_onnx

    def run_time(model, rows):
        session = onnxruntime.InferenceSession(model)
        return best_time(lambda x: session.run(None, {"X": x}), rows), session.run(None, {"X": rows})

    for name in ("magic04", "fashion"):
        estimator, _, new = fitted(name)
        rows = new[:2000]
        peer = to_onnx(as_scikit_learns(estimator), rows[:1].astype(np.float32), options={"zipmap": False})
        peer_seconds, _ = run_time(peer.SerializeToString(), rows.astype(np.float32))
        print(f"{name}: {estimator.report_.n_support} vectors, skl2onnx {peer_seconds:.3f} s")
        for dtype in (np.float64, np.float32):
            with tempfile.TemporaryDirectory() as folder:
                export_onnx(estimator.model_, Path(folder, "m.onnx"), float32=dtype is np.float32)
                seconds, (_, scores) = run_time(Path(folder, "m.onnx").read_bytes(), rows.astype(dtype))
            error = np.abs(scores - estimator.decision_function(rows)).max()
            print(f"  {dtype.__name__}: {seconds:.3f} s, {peer_seconds / seconds:.1f}x, scores within {error:.0e}")


def compression():
    for name in ("a9a", "cod-rna", "magic04", "ijcnn1"):
        estimator, rows, new = fitted(name)
        model = estimator.model_
        began = time.perf_counter()
        small, agreement, notes = compress(model, rows)
        seconds = time.perf_counter() - began
        on_new = np.mean(small.predict(new) == model.predict(new))
        speed = best_time(model.predict, rows, 5) / best_time(small.predict, rows, 5)
        sizes = f"{small.report.n_support} of {model.report.n_support} vectors in {seconds:.1f} s"
        print(f"{name}: {sizes}, agreement {agreement:.4f}, on new rows {on_new:.4f}, {speed:.1f}x as fast", notes)


def memory():
    x, y = synthetic(70_000)
    model = SVC(C=0.1).fit(x[:60_000], y[:60_000]).model_
    for megabytes in (1024, 200):
        tracemalloc.start()
        began = time.perf_counter()
        small, agreement, notes = compress(model, x[60_000:], memory=megabytes)
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        sizes = f"{small.report.n_support} of {model.report.n_support} vectors in {time.perf_counter() - began:.0f} s"
        print(f"{megabytes} MB: peak {peak:.0f} MB, {sizes}, agreement {agreement:.4f}", notes)


if __name__ == "__main__":
    {"onnx": onnx_speed, "compress": compression, "memory": memory}[sys.argv[1]]()
