"""Text and row scaling on a real scheduler with two workers, against the local results."""

import numpy as np
import pandas as pd
import pytest

import fastsvm
from fastsvm.cluster import connection
from tests.texts import reviews

pytest.importorskip("distributed")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def client():
    with connection.connect("local", threads=2) as client:
        yield client


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (["review", "year", "shop"], {"text": "review"}),
        (["review"], {"kernel": "rbf"}),
        (["year", "shop"], {"scale": "tfidf", "kernel": "rbf"}),
    ],
)
def test_shards_and_workers_give_the_local_scores(cli, client, columns, options):
    table = reviews(300)[[*columns, "mood"]]
    table.to_parquet("t.parquet", row_group_size=100)
    local = fastsvm.train(table, target="mood", tol=1e-6, **options)
    sharded = fastsvm.train("t.parquet", target="mood", tol=1e-6, client=client, **options)
    np.testing.assert_allclose(sharded.decision_function(table), local.decision_function(table), atol=1e-3)
    sharded.save("m.npz")
    cli("predict", "m.npz", "t.parquet", "--scores", "-o", "out.csv", "--scheduler", client.scheduler.address)
    np.testing.assert_allclose(pd.read_csv("out.csv").score, sharded.decision_function(table))
