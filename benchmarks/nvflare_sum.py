"""NVFlare's side of one_sum.py: its own encryptor, aggregation helper and decryptor.

It runs in NVFlare's environment, on the updates in the folder that it is given. Ciphertexts are
turned into bytes by NVFlare's serialize_nested_dict, which unlike its transport does not send the
TenSEAL context with each tensor.
"""

import json
import logging
import sys
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tenseal
from nvflare.apis.fl_context import FLContext
from nvflare.app_common.aggregators.weighted_aggregation_helper import WeightedAggregationHelper
from nvflare.app_opt.he.homomorphic_encrypt import deserialize_nested_dict, serialize_nested_dict
from nvflare.app_opt.he.model_decryptor import HEModelDecryptor
from nvflare.app_opt.he.model_encryptor import HEModelEncryptor
from nvflare.lighter.impl.he import HEBuilder
from safetensors import safe_open

spent = Counter()


@contextmanager
def timed(part):
    began = time.process_time()
    yield
    spent[part] += time.process_time() - began


def main(folder):
    logging.disable(logging.INFO)
    builder, run = HEBuilder(), FLContext()
    builder.initialize(None, None)
    client = tenseal.context_from(builder.get_serialized_context(is_client=True))
    server = tenseal.context_from(builder.get_serialized_context())
    encryptor, decryptor = HEModelEncryptor(encrypt_layers=None), HEModelDecryptor()
    encryptor.encrypt_layers = [True]
    encryptor.tenseal_context = decryptor.tenseal_context = client
    helper = WeightedAggregationHelper(weigh_by_local_iter=False)

    silos, plain, weights = sorted(folder.glob("silo-*")), Counter(), 0
    for path in silos:
        with safe_open(path, "numpy") as file:
            update = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            encryptor.n_iter = weight = int(file.metadata()["weight"])
        weights += weight
        for name, value in update.items():
            plain[name] += weight * value.ravel().astype(np.float64)
        with timed("encrypt"):
            encrypted, layers = encryptor.encryption(update, run)
        with timed("serialise"):
            up = sum(map(len, serialize_nested_dict(encrypted).values()))
            deserialize_nested_dict(encrypted, server)
        with timed("aggregate"):
            helper.add(encrypted, weight, path.name, 0)
    with timed("aggregate"):
        total = helper.get_result()
    with timed("serialise"):
        down = sum(map(len, serialize_nested_dict(total).values()))
    for _ in silos:
        with timed("serialise"):
            received = deserialize_nested_dict(dict(total), client)
        with timed("decrypt"):
            mean = decryptor.decryption(received, layers, run)

    values = sum(value.size for value in plain.values())
    result = {
        "cpu": spent.total(),
        "cpu without serialising": spent.total() - spent["serialise"],
        **{f"cpu to {part}": seconds for part, seconds in spent.items()},
        "up": up / values,
        "down": down / values,
        "error": max(float(np.abs(mean[k] - plain[k] / weights).max()) for k in plain),
    }
    (folder / "result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
