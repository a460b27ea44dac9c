"""One secure sum of DenseNet-121's whole state over 11 silos, beside NVFlare's, with no network.

Usage: python benchmarks/one_sum.py [--nvflare-python PATH] [--repeats N]

Ours is the whole attempt as the state machines run it: encoding, encryption, hashing, sealing and
signing shares, adding, and decryption and decoding at every silo.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import timm
from safetensors.numpy import save_file

sys.path.append(str(Path(__file__).parent.parent / "tests"))

from fedsilo.secure_sum.layout import Encoding, Field
from jobs import make_charter, make_signers
from secure_sum.table import Table, plain_mean

SILOS = 11


def make_updates(names):
    """Changes to the weights as training gives them, and real BatchNorm statistics."""
    model = timm.create_model("densenet121", pretrained=True)
    weights = dict(model.named_parameters())
    state = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    random = np.random.default_rng(0)

    def update(name, value):
        if name in weights:
            return random.normal(0, 0.01, value.shape).astype(np.float32)
        return np.asarray(value * random.uniform(0.9, 1.1, value.shape)).astype(value.dtype)

    layout = tuple(
        Field(name, value.shape, Encoding.CHANGE if name in weights else Encoding.MEAN)
        for name, value in state.items()
    )
    bases = {name: 0 if name in weights else value for name, value in state.items()}
    return layout, bases, {silo: {k: update(k, v) for k, v in state.items()} for silo in names}


def ours(charter, signers, layout, updates):
    began = time.process_time()
    table = Table(charter, signers, updates, layout=layout).run()
    for totals in table.totals.values():
        decoded = dict(totals)
    seconds = time.process_time() - began
    assert len(table.totals) == SILOS
    values = sum(field.size for field in layout)
    errors = (np.abs(decoded[k] - plain_mean(charter, updates, list(updates), k)) for k in decoded)
    return {
        "cpu": seconds,
        "up": max(table.bytes_up.values()) / values,
        "down": max(table.bytes_down.values()) / values,
        "error": max(float(error.max()) for error in errors),
    }


def nvflare(python, folder):
    script = Path(__file__).with_name("nvflare_sum.py")
    subprocess.run([python, script, folder], check=True, stdout=subprocess.DEVNULL)
    return json.loads((folder / "result.json").read_text())


def spread(figures):
    return f"{median(figures):.3g} ({min(figures):.3g} to {max(figures):.3g})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nvflare-python", help="of an environment with nvflare-requirements.txt")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    signers = make_signers(SILOS)
    charter = make_charter(signers)
    layout, bases, updates = make_updates(charter.members)
    print(f"{SILOS} silos, {sum(field.size for field in layout):,} values", flush=True)
    runs = {"fedsilo": [], "NVFlare": []}
    with tempfile.TemporaryDirectory() as scratch:
        for silo, update in updates.items():
            # NVFlare sends differences for the statistics too.
            differences = {name: np.asarray(update[name] - bases[name]) for name in update}
            save_file(
                differences, Path(scratch, silo), {"weight": str(charter.members[silo].weight)}
            )
        for _ in range(arguments.repeats):
            runs["fedsilo"].append(ours(charter, signers, layout, updates))
            if arguments.nvflare_python:
                runs["NVFlare"].append(nvflare(arguments.nvflare_python, Path(scratch)))
    for name, results in runs.items():
        for key in results[0] if results else ():
            print(f"{name} {key}: {spread([result[key] for result in results])}")
    for key in ("cpu", "cpu without serialising") if runs["NVFlare"] else ():
        ratios = [theirs[key] / own["cpu"] for own, theirs in zip(*runs.values(), strict=True)]
        print(f"NVFlare's {key} over ours: {spread(ratios)}")


if __name__ == "__main__":
    main()
