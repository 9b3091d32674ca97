"""`fastsvm.train` and `fastsvm.tune`."""

import sys
import warnings
from contextlib import ExitStack
from typing import Any

from fastsvm.api.request import Request
from fastsvm.api.training import Training
from fastsvm.files import check_writable
from fastsvm.fit.progress import at_intervals
from fastsvm.model.model import Model
from fastsvm.tables.io.readers import is_path

_OTHER_NAMES = {"n_jobs": "threads", "scheduler": "client"}


def train(data: Any, **options: Any) -> Model:
    """Fit a model to a table, as `fastsvm train` does: with its categories, gaps and scaling, and with a proof.

        model = fastsvm.train("rents.csv", target="rent", C=10, cv=5)
        model.results["cv_score"]
        model.predict({"district": "centre", "area": 80, "age": 12})

    `data` is a path, a DataFrame or an Arrow table. The options are the command's, with underscores for hyphens and
    with the same defaults. One that can be repeated takes a list, `class_weight` also takes a dict, `warm_start` also
    a model, and `client` a Dask client. `verbose=True` prints progress.

    The model's `results` has the keys of `--json`. The command's notes and warnings are issued as warnings.
    """
    return _run(data, options, tunes=False)


def tune(data: Any, **options: Any) -> Model:
    """Find C and gamma by cross-validation and refit on all rows, as `fastsvm tune` does. See `train`.

    `C`, `gamma` and `kernel` take lists of values to try. `results["best"]` has those that were chosen.
    """
    return _run(data, options, tunes=True)


def _run(data: Any, options: dict[str, Any], tunes: bool) -> Model:
    request = Request({_OTHER_NAMES.get(name, name): value for name, value in options.items()}, tunes)
    for path in filter(None, map(request.get, ("cv_output", "checkpoint"))):
        check_writable(path, [data] if is_path(data) else [])
    with ExitStack() as stack:
        client = request.get("client")
        if client is not None:
            from fastsvm.cluster.connection import connect

            client = stack.enter_context(connect(client, request.get("threads")))
        listener = at_intervals(1, lambda progress: print(f"fastsvm: {progress}", file=sys.stderr, flush=True))
        model = Training(request, listener if request.get("verbose") else None).run(data, client)
    for message in (*model.results["notes"], *model.results["warnings"], model.report.warning()):
        if message:
            warnings.warn(message, stacklevel=3)
    return model
