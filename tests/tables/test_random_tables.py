"""Random tables in random dialects give the clean table's model and predictions, or a refusal that names the cause.

A fit is a function of the matrix, the target and the settings, so equal matrices and targets stand for equal models.
"""

import numpy as np
import pytest

from fastsvm.errors import DataError


def random_table(rng):
    """Names and rows. The last column is the target, and None is a gap."""
    count = int(rng.integers(20, 70))
    kinds = [
        lambda: rng.normal(0, 3, count).round(2).tolist(),
        lambda: rng.integers(150, 3000, count).tolist(),
        lambda: rng.choice(["north", "south", "far east"], count).tolist(),
    ]
    columns = [kinds[0](), kinds[1](), *(kinds[rng.integers(3)]() for _ in range(rng.integers(3)))]
    columns = [[None if row > 2 and rng.random() < 0.05 else cell for row, cell in enumerate(c)] for c in columns]
    target = sorted(rng.choice(["no", "yes"], count).tolist()) if rng.random() < 0.5 else kinds[0]()
    return [*(f"x{at}" for at in range(len(columns))), "label"], list(map(list, zip(*columns, target, strict=True)))


def closing_row(rng, rows):
    statistic = np.sum if rng.random() < 0.5 else np.mean
    word = str(rng.choice(["Total", "Gesamt", "Итого", ""]))
    columns = [[cell for cell in column if cell is not None] for column in zip(*rows, strict=True)]
    return [word if isinstance(cells[0], str) else round(float(statistic(cells)), 2) for cells in columns]


def saved(rng, names, rows):
    """The table as some program or person might save it, and the causes for which it may be refused."""
    delimiter = str(rng.choice([",", ";", "\t", "|"]))
    has_decimal_comma = rng.random() < 0.4
    groups_thousands = rng.random() < 0.3
    quotes_all = rng.random() < 0.2
    gap = str(rng.choice(["", "NA", "?"]))

    def written(cell):
        if cell is None:
            cell = gap
        elif not isinstance(cell, str):
            cell = f"{cell:,}" if groups_thousands else str(cell)
            cell = cell.translate(str.maketrans(".,", ",.")) if has_decimal_comma else cell
        return f'"{cell}"' if quotes_all or delimiter in cell else cell

    closing = [closing_row(rng, rows)] if rng.random() < 0.5 else []
    if rng.random() < 0.5:
        names = [str(rng.choice(["Nr", "", "rownames", "customerid"])), *names]
        start = int(rng.choice([0, 1, 1001]))
        rows = [[start + number, *row] for number, row in enumerate(rows)]
        closing = [["", *row] for row in closing]
    lines = [[written(cell) for cell in row] for row in [names, *rows, *closing]]
    causes = []
    if rng.random() < 0.2:
        at = rng.integers(len(names))
        opening, ending = sorted(rng.choice(len(lines), 2, replace=False))
        lines[opening][at] = '"' + lines[opening][at].strip('"')
        lines[ending][at] = lines[ending][at].strip('"') + '"'
        causes.append(f"line {opening + 1}")
    lines = list(map(delimiter.join, lines))
    if not causes:
        for extra in ("", lines[0]):
            if rng.random() < 0.2:
                lines.insert(rng.integers(2, len(rows)), extra)
        if rng.random() < 0.2:
            lines.insert(0, "Quarterly report")
    return str(rng.choice(["\n", "\r\n"])).join([*lines, ""]), causes


def as_clean_text(names, rows):
    return [names, *(["" if cell is None else cell for cell in row] for row in rows)]


@pytest.mark.parametrize("seed", range(4))
def test_the_clean_result_or_a_refusal(files, seed):
    rng = np.random.default_rng(seed)
    read = 0
    for _ in range(50):
        names, rows = random_table(rng)
        clean = files.train(as_clean_text(names, rows))
        encoding = clean.learn_encoding()
        matrix = clean.matrix(encoding).tolist()
        assert len(matrix) == len(rows)
        content, causes = saved(rng, names, rows)
        if causes:
            for reader in (files.train, lambda content, encoding=encoding: files.apply(content, encoding)):
                with pytest.raises(DataError, match=rf"{causes[0]}\b|--no-quotes"):
                    reader(content)
            continue
        data = files.train(content)
        assert data.learn_encoding().columns == encoding.columns, content
        assert data.matrix(encoding).tolist() == matrix
        assert data.target.tolist() == clean.target.tolist()
        assert files.apply(content, data.learn_encoding(), with_target=True)[0] == matrix
        assert files.apply(content, encoding)[0][: len(rows)] == matrix
        read += 1
    assert read > 25


def test_the_commands_give_the_clean_predictions(files, cli):
    rng = np.random.default_rng(7)
    for _ in range(6):
        names, rows = random_table(rng)
        content, causes = saved(rng, names, rows)
        cli("train", files.write(content), "-o", "saved.npz", code=1 if causes else 0)
        cli("train", files.write(as_clean_text(names, rows)), "-o", "clean.npz")
        if not causes:
            assert cli("predict", "saved.npz", "data").stdout == cli("predict", "clean.npz", "data").stdout
