"""What both apps for `rounds` share.

The model travels as one flat array. Flower's examples send an array for each tensor, which is far
slower, since each array costs two HTTP requests at each hop.
"""

import os
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from side_by_side.case import Case, change_of


def current_case() -> Case:
    return Case.load(os.environ["CASE"])


def tensors_of(case: Case) -> list[tuple[str, np.ndarray]]:
    return sorted(load_file(case.state).items())


def load_model(case: Case) -> np.ndarray:
    return np.concatenate([tensor.ravel() for _, tensor in tensors_of(case)])


def save_model(case: Case, model: np.ndarray) -> None:
    result, start = {}, 0
    for name, tensor in tensors_of(case):
        result[name] = model[start : start + tensor.size].reshape(tensor.shape).astype(np.float32)
        start += tensor.size
    save_file(result, case.result)


def draw_changes(case: Case) -> None:
    """They are kept in files, since each message starts a new ClientApp process."""
    tensors = tensors_of(case)
    for silo in range(case.silos):
        change = [change_of(silo, name, tensor.shape).ravel() for name, tensor in tensors]
        np.save(Path(case.folder, f"change-{silo}.npy"), np.concatenate(change))


def trained(silo: int, model: np.ndarray) -> np.ndarray:
    change = np.load(Path(current_case().folder, f"change-{silo}.npy"), mmap_mode="r")
    return np.add(model, change, dtype=np.float32)


def await_silos(case: Case, grid) -> None:
    """Joining is not part of round 1."""
    while len(list(grid.get_node_ids())) < case.silos:
        time.sleep(0.5)
