"""Which column of a training table is the target, the weight, the group, and which are candidates for features."""

from dataclasses import dataclass

from fastsvm.errors import DataError
from fastsvm.tables.columns.names import Names
from fastsvm.tables.options import Roles
from fastsvm.wording import quoted


@dataclass(frozen=True)
class Positions:
    target: int | None
    weight: int | None
    group: int | None
    categorical: set[int]
    features: list[int]
    unused_labels: list[int]  # named as a target is, where the task takes none


def assign(names: Names, header: bool, roles: Roles) -> Positions:
    def one(name: str | None, option: str) -> int | None:
        return None if name is None else names.require(name, f"for {option}")

    target, weight, group = one(roles.target, "--target"), one(roles.weight, "--weight"), one(roles.group, "--group")
    ignored = {names.require(name, "for --ignore") for name in roles.ignore}
    categorical = {names.require(name, "for --categorical") for name in roles.categorical}
    taken = ignored | {position for position in (weight, group) if position is not None}
    if target in taken:
        raise DataError(f"{quoted(roles.target)} is the --target, so --ignore, --weight and --group cannot name it.")
    unused = []
    if roles.task == "outliers":
        unused = names.default_targets(taken | categorical, or_y=False)
    elif target is None:
        target = _default_target(names, header, taken)
    taken.update(unused)
    features = [at for at in range(len(names.names)) if at != target and at not in taken]
    return Positions(target, weight, group, categorical, features, unused)


def _default_target(names: Names, header: bool, taken: set[int]) -> int:
    found = names.default_targets(taken) if header else list({len(names.names) - 1} - taken)
    if len(found) != 1:
        raise DataError(f"Name the column to predict in {names.source} with --target. {names.listing()}")
    return found[0]
