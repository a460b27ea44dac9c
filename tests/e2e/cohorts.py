"""Four silos' images, each in the form that its volume gets."""

import csv
import os
from dataclasses import dataclass
from pathlib import Path

from e2e.kube import FEDCTL, run
from fedsilo.data.check import check_data
from fedsilo.data.sample import Sample, Split
from fedsilo.data.source import COLUMNS, DataSource
from fedsilo.data.split import deal_patients, split_patients
from fedsilo.learning.weights import find_weights
from fedsilo.spec.settings import WeightsSource

CLASSES = ["benign", "malignant"]
MODEL = "mobilenetv2_100"

# One hospital has its own words for things.
OWN_COLUMNS = {"path": "Bild", "label": "Befund", "patient": "Fall"}
OWN_LABELS = {"gutartig": "benign", "Karzinom": "malignant"}


@dataclass(frozen=True)
class Cohort:
    samples: list[Sample]
    opted_out: str | None = None
    """A training patient on the hospital's exclusion list."""

    def side(self, split):
        return [s for s in self.samples if s.split is split and s.patient != self.opted_out]

    def lay_out(self, folder, columns=None, labels=None):
        """The manifest names each image's side, so the test knows what was held out."""
        words = {name: word for word, name in (labels or {}).items()}
        (folder / "images").mkdir(parents=True)
        with (folder / "slides.csv").open("w", newline="") as file:
            manifest = csv.writer(file)
            manifest.writerow((columns or {}).get(name, name) for name in COLUMNS)
            for s in self.samples:
                image = Path("images", "-".join(Path(s.path).parts[-2:]))
                (folder / image).symlink_to(s.path)
                label = words.get(s.label, s.label)
                manifest.writerow([image, label, s.patient, s.magnification, s.split])
        if self.opted_out:
            (folder / "opted-out.txt").write_text(f"{self.opted_out}\n")


def deal_cohorts(names, with_opt_out, scratch):
    if data := os.environ.get("FEDSILO_TEST_DATA"):
        source = Path(data, "breakhis")
    else:
        run(FEDCTL, "data", "generate", source := scratch / "generated")
    samples = check_data(DataSource(path=source), CLASSES).samples
    sides = split_patients(samples, validation_share=0.15, test_share=0.25, seed=0)
    dealt = dict(zip(names, deal_patients(sides, len(names), seed=0), strict=True))
    patient = next(s.patient for s in dealt[with_opt_out] if s.split is Split.TRAIN)
    return {name: Cohort(dealt[name], patient if name == with_opt_out else None) for name in names}


def pretrained_weights():
    """Downloaded unless they are in this machine's cache. The pods get them on a volume."""
    return find_weights(MODEL, WeightsSource())
