"""Whether Spark gives the in-process results, for two models on a whole data set.

Usage: python benchmarks/batch.py FOLDER_OR_MANIFEST [--master MASTER]

The default master starts two workers on this machine, each with an executor process of its own.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.parquet

sys.path.append(str(Path(__file__).parent.parent / "tests" / "serving"))

from stack import make_model

from fedsilo.data.source import DataSource
from fedsilo_serving.batch.run import run_batch

MODELS = {"mobilenetv2_100": 96, "resnet18": 64}
CLASSES = ["akiec", "bcc", "bkl", "df", "mel", "nv", "vasc"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("--master", default="local-cluster[2,1,1024]")
options = parser.parse_args()

with tempfile.TemporaryDirectory() as scratch:
    models = [
        make_model(Path(scratch, name), name, size=size, classes=CLASSES, pretrained=True)
        for name, size in MODELS.items()
    ]
    tables = []
    for master in (None, options.master):
        out, began = Path(scratch, f"{len(tables)}.parquet"), time.perf_counter()
        scored, failed = run_batch(models, DataSource(path=options.data), out, master)
        seconds = time.perf_counter() - began
        print(f"{master or 'in process'}: {scored:,} scored, {failed:,} not, in {seconds:.0f} s")
        tables.append(pyarrow.parquet.read_table(out))

for name in MODELS:
    print(f"{name}: {len(tables[0][f'{name}:p:mel'].unique()):,} distinct probabilities of mel")
if not tables[0].equals(tables[1]):
    sys.exit("The tables differ.")
print("The tables are equal, bit for bit.")
