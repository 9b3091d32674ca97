"""One record for each kind of SVM, each in the file of its name. docs/mathematics.md derives them.

To add one, write its file and let `Settings.formulation` give its name. No other code asks which one it has.
"""

from functools import cache
from importlib import import_module

from fastsvm.fit.formulations.base import Formulation
from fastsvm.model.model import Model
from fastsvm.settings import Settings

__all__ = ["Formulation", "formulation_of", "known_parameters"]


def formulation_of(settings: Settings, target_spread: float = 1.0) -> Formulation:
    """`target_spread` is what a regression's target has been divided by."""
    return _record(settings.formulation)(settings, target_spread)


def known_parameters(model: Model) -> dict[str, float]:
    """Those of C, nu and epsilon that a model was fitted with. None are known of a model from elsewhere."""
    names = formulation_of(model.settings).parameters if model.report.n_samples else ()
    return {name: getattr(model.settings, name) for name in names}


@cache
def _record(name: str) -> type[Formulation]:
    file_name = name.lower().replace("-", "_").replace(" ", "_")
    return import_module(f"fastsvm.fit.formulations.{file_name}").FORMULATION
