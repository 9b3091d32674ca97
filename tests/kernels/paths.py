"""Recording which paths through kernels/ a fit takes. Line coverage cannot see into compiled code, so this watches
the calls that choose among its branches."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from fastsvm.kernels import function
from fastsvm.kernels.cache import CachedGram
from fastsvm.kernels.given import CallableGram, PrecomputedGram
from fastsvm.kernels.linear import LinearGram
from fastsvm.kernels.row_store import RowStore
from fastsvm.kernels.tile import buffers, sums
from fastsvm.kernels.tile.layout import DenseLayout
from fastsvm.kernels.tile.space import Space

METRICS = {getattr(function, name): name.lower() for name in ("DOT", "OVERLAP", "SQUARES", "ABSOLUTE")}
CURVES = {getattr(function, name): name.lower() for name in ("EXP2", "POWER", "TANH")}
MODES = {
    getattr(buffers, name): name.lower()
    for name in ("STORE", "SUM_BY_ROW", "SUM_BY_LANE", "SUM_BOTH_WAYS", "STORE_BOTH_WAYS")
}


def _layout(space):
    if isinstance(space.layout, DenseLayout):
        return "dense"
    if space.layout.merging:
        return "merging"
    return "inverted index" if space.layout.has_tail else "head"


def _sweep(space, rows, index, panels, output, threads):
    if index.size and panels.norms.size:
        layout = _layout(space)
        yield f"{layout}: {METRICS[space.formula.metric]}"
        yield f"{layout}: {MODES[output.mode]}"
        yield f"{layout}: {panels.values.dtype}"
        yield f"curve: {CURVES[space.formula.curve]}"
        if layout != "dense" and space.layout.vocabulary is not None:
            yield "sparse: vocabulary"
        if layout != "dense" and space.layout.centre is not None:
            yield "sparse: centred"


def _admit(cache, sources, threads):
    if not cache.store.has_rows(sources).all() and len(cache.store.rows) and not cache.store.empty_slots:
        yield "cache: full"


def _held_sums(cache, targets, sources, weights, threads):
    if sources.size:
        yield "cache: sums"


def _given_sums(gram, *_):
    kind = "precomputed" if isinstance(gram, PrecomputedGram) else "callable"
    yield f"sum: {kind}" if gram.is_symmetric else f"sum: {kind}, asymmetric"


# What is watched, and a function of its arguments that names the paths which that call takes.
WATCHED = [
    (Space, "_sweep", _sweep),
    (Space, "lazy_row_steps", lambda space, *_: [f"{_layout(space)}: lazy rows"]),
    (sums, "_sum_with_packed_sources", lambda *_: ["sum: packed sources"]),
    (sums, "_sum_with_packed_targets", lambda *_: ["sum: packed targets"]),
    (sums, "_sum_by_symmetry", lambda *_: ["sum: by symmetry"]),
    (LinearGram, "sums", lambda gram, *_: ["sum: dense w" if _layout(gram.space) == "dense" else "sum: sparse w"]),
    (PrecomputedGram, "sums", _given_sums),
    (CallableGram, "row_writer", _given_sums),  # it is always behind a cache, which sums its rows
    (CachedGram, "_admit", _admit),
    (CachedGram, "_held_sums", _held_sums),
    (RowStore, "copy", lambda *_: ["cache: block"]),
]


@contextmanager
def recording_paths():
    """Gives a set, which gains the name of each path as it is taken."""
    paths = set()

    def watched(original, name_paths):
        def call(*arguments):
            paths.update(name_paths(*arguments))
            return original(*arguments)

        return call

    with ExitStack() as stack:
        for owner, name, name_paths in WATCHED:
            stack.enter_context(patch.object(owner, name, watched(getattr(owner, name), name_paths)))
        yield paths
