"""Made-up pictures in the colours of an H&E stain, for trying fedsilo without any data."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from fedsilo.data.errors import DataError
from fedsilo.data.manifest import write_manifest
from fedsilo.data.sample import Sample
from fedsilo.data.tree import visible

_MARKER = "SYNTHETIC.txt"
_NOTICE = (
    "fedsilo generated these pictures. They show no patient, and scores on them mean nothing.\n"
)
_IMAGES = "images"
_CLASSES = ("benign", "malignant")
# Ruifrok and Johnston's optical densities of haematoxylin and eosin in red, green and blue.
_STAINS = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]])
# Nuclei are drawn on a canvas of this width, whatever the size asked for.
_CANVAS = 256


def generate_images(
    folder: Path, *, patients: int = 48, images_per_patient: int = 8, size: int = 128, seed: int = 0
) -> Path:
    """Write the pictures and their manifest, and return the manifest's path."""
    if patients < 2 or images_per_patient < 1 or not 16 <= size <= 2048 or seed < 0:
        raise DataError(
            "Generating needs 2 or more patients, 1 or more images each, a size from 16 to 2048 "
            "and a seed of 0 or more."
        )
    folder = folder.absolute()
    if folder.is_dir() and visible(folder) and not is_synthetic(folder):
        raise DataError(f"{folder} holds other files. Give a new or empty folder.")
    (folder / _IMAGES).mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).write_text(_NOTICE)
    samples = []
    for number in range(patients):
        random = np.random.default_rng([seed, number])
        patient, malignant = f"synthetic-{number + 1:03}", number % 2
        # The classes overlap in how abnormal they look, so that no model is perfect.
        atypia = random.normal(0.3 + 0.4 * malignant, 0.09)
        stains = _STAINS * random.uniform(0.75, 1.25, (2, 1)) + random.normal(0, 0.04, (2, 3))
        for index in range(images_per_patient):
            path = folder / _IMAGES / f"{patient}-{index + 1:02}.jpg"
            field = float(np.clip(random.normal(atypia, 0.09), 0, 1))
            _paint(random, field, stains, size).save(path, quality=90)
            samples.append(Sample(str(path), _CLASSES[malignant], patient))
    manifest = folder / "manifest.csv"
    write_manifest(manifest, samples, mode=0o644)
    return manifest


def is_synthetic(path: Path) -> bool:
    return ((path if path.is_dir() else path.parent) / _MARKER).is_file()


def _paint(
    random: np.random.Generator, atypia: float, stains: np.ndarray, size: int
) -> Image.Image:
    """More atypia gives fewer glands, and more, larger and less even nuclei."""
    nuclei = Image.new("L", (_CANVAS, _CANVAS))
    texture = Image.fromarray(random.integers(60, 150, (20, 20), dtype=np.uint8))
    stroma = texture.resize(nuclei.size, Image.Resampling.BICUBIC)
    centres = [random.uniform(0, _CANVAS, (int(25 + 130 * atypia), 2))]
    draw = ImageDraw.Draw(stroma)
    for _ in range(random.poisson(6 * (1 - atypia))):
        centre, radius = random.uniform(0, _CANVAS, 2), random.uniform(14, 28)
        draw.circle(tuple(centre), radius - 4, fill=8)
        angles = np.linspace(0, 2 * np.pi, int(radius * 0.7), endpoint=False)
        centres.append(centre + radius * np.column_stack([np.cos(angles), np.sin(angles)]))
    points = np.concatenate(centres)
    radii = (2.5 + 3.5 * atypia) * random.lognormal(0, 0.1 + 0.2 * atypia, points.shape)
    boxes = np.hstack([points - radii, points + radii]).tolist()
    draw = ImageDraw.Draw(nuclei)
    for box, darkness in zip(boxes, random.integers(140, 255, len(boxes)).tolist(), strict=True):
        draw.ellipse(box, fill=darkness)
    layers = [
        np.asarray(layer.resize((size, size)).filter(ImageFilter.GaussianBlur(size / _CANVAS)))
        for layer in (nuclei, stroma)
    ]
    amounts = np.stack(layers, axis=-1) / 255 * (1.7, 1.1) + random.normal(0, 0.03, (size, size, 2))
    return Image.fromarray((250 * np.exp(-amounts @ stains)).clip(0, 255).astype(np.uint8))
