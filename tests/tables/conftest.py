import numpy as np
import pytest

from fastsvm.tables.batches import read_batches
from fastsvm.tables.counts import Counts
from fastsvm.tables.dataset import read_dataset
from fastsvm.tables.options import ReadOptions, Roles


class Files:
    """Writes text, rows or columns to a file, and reads it for training or for a model."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, content):
        if isinstance(content, dict):
            content = [content, *zip(*content.values(), strict=True)]
        if isinstance(content, list):
            content = "".join(",".join(map(str, row)) + "\n" for row in content)
        if not isinstance(content, str):
            return content
        (self.folder / "data").write_text(content, encoding="utf-8", newline="")
        return self.folder / "data"

    def train(self, content, options=None, **roles):
        return read_dataset(self.write(content), ReadOptions(**options or {}), Roles(**roles))

    def features(self, content, options=None, **roles):
        return self.train(content, options, **roles).learn_encoding().feature_names()

    def matrix(self, content, options=None, **roles):
        data = self.train(content, options, **roles)
        return data.matrix(data.learn_encoding()).tolist()

    def apply(self, content, encoding, options=None, **arguments):
        """The rows as a model gets them, and the notes."""
        counts = Counts()
        batches = read_batches(self.write(content), ReadOptions(**options or {}), encoding, counts, **arguments)
        return np.vstack([batch.matrix for batch in batches]).tolist(), counts.notes()


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)
