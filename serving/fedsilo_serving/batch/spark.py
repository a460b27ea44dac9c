"""Spreads a batch over Spark's workers, which must see the images at the same paths."""

import os
import re
import sys
from collections.abc import Sequence

from fedsilo.errors import FedsiloError
from fedsilo_serving.batch.listing import Item
from fedsilo_serving.batch.scoring import Graphs, Outcome, score_all

try:
    from py4j.protocol import Py4JError  # type: ignore[import-untyped]
    from pyspark import SparkConf, SparkContext
    from pyspark.errors import PySparkException
except ImportError:
    raise FedsiloError(
        "--spark needs Java 17 or later, and: pip install 'fedsilo[spark]'"
    ) from None

# Each task loads the models, so it should have much to do with them.
_TASK_IMAGES = 500


def score_on_spark(master: str, graphs: Graphs, items: Sequence[Item]) -> list[Outcome]:
    options = SparkConf().setMaster(master).setAppName("fedsilo batch")
    options.set("spark.log.level", "ERROR")
    if master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        # Spark would otherwise listen on every address, and ask callers for nothing.
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
        options.set("spark.ui.enabled", "false")
    if re.fullmatch(r"local(\[[\d*, ]+\])?", master):
        options.set("spark.authenticate", "true")
    try:
        with SparkContext(conf=options) as spark:
            shared = spark.broadcast(graphs)
            tasks = max(spark.defaultParallelism, len(items) // _TASK_IMAGES)
            work = spark.parallelize(items, tasks)
            return work.mapPartitions(lambda part: score_all(shared.value, part)).collect()
    except (Py4JError, PySparkException) as error:
        # The cause is among a hundred lines of Java's stack.
        causes = [
            line for line in str(error).splitlines() if line.strip() and not line[0].isspace()
        ]
        raise FedsiloError("\n".join([f"Spark failed on {master}:", *causes[:5]])) from None
