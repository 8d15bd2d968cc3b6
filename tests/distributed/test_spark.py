import re
import shutil
import sys
from pathlib import Path

import pytest
from streams import MARKS, mixed

PAGE = Path(__file__).parents[2] / "docs" / "scaling.md"


@pytest.fixture
def spark(monkeypatch, tmp_path):
    sql = pytest.importorskip("pyspark.sql")
    if not shutil.which("java"):
        pytest.skip("Spark needs Java")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
    }
    with sql.SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as session:
        yield session


@pytest.mark.slow
def test_the_recipe_in_the_docs_learns_and_predicts(spark):
    recipe = {}
    exec(re.search(r"```py\n(.*?)```", PAGE.read_text(), re.DOTALL)[1], recipe)
    (X, y), (new, truth) = mixed(8000), mixed(1000, seed=1)
    X.assign(label=y[:-10]).to_parquet("history.parquet")
    new.assign(truth=truth).to_parquet("new.parquet")
    history = spark.read.parquet("history.parquet").repartition(6, "label")  # Some are empty.
    model = recipe["learn"](history, "label", **MARKS)
    assert (model.records, sorted(model.classes)) == (7990, ["class0", "class1", "class2"])
    answers = recipe["predict"](spark.read.parquet("new.parquet"), model).toArrow().to_pandas()
    assert answers["prediction"].tolist() == model.predict_many(new).tolist()
    assert (answers["prediction"] != answers["truth"]).mean() < 0.06
