"""Data-parallel training on several GPUs or nodes.

Rank 0 is the agent. For each batch it sends the weights and the images, each rank takes a share,
and their gradients are summed at rank 0. So strategies, files and keys are at rank 0 alone, and
between two batches the others merely wait. Only tensors and JSON pass: nothing is pickled.
"""

import json
import logging
import weakref
from datetime import timedelta
from typing import Any

import safetensors.numpy
import torch
from torch import Tensor, distributed

from fedsilo.learning.backprop import Backprop
from fedsilo.learning.learner import Learner
from fedsilo.learning.network import Network
from fedsilo.learning.replay import Results
from fedsilo.spec.stored_terms import dump_terms, load_terms
from fedsilo.spec.terms import Terms
from fedsilo_agent.launch import PATIENCE

log = logging.getLogger(__name__)

_FOR_EVER = timedelta(days=36_500)


class _Group:
    """Each rank makes one, at the same time."""

    def __init__(self) -> None:
        self.rank, self.count = distributed.get_rank(), distributed.get_world_size()
        # The wait for the next job has no end, and NCCL would spend it spinning on the GPU.
        patience = _FOR_EVER if self.rank else PATIENCE
        self._orders: Any = distributed.new_group(backend="gloo", timeout=patience)
        self.is_broken = False
        self.holds: weakref.ref[Network] | None = None

    def pass_on(self, message: bytes = b"") -> bytes:
        """Rank 0's message."""
        size = torch.tensor(len(message))
        distributed.broadcast(size, 0, self._orders)
        content = bytearray(message or int(size))
        distributed.broadcast(torch.frombuffer(content, dtype=torch.uint8), 0, self._orders)
        return bytes(content)

    def sum_gradients(
        self, backprop: Backprop, pixels: Tensor, labels: Tensor, adjustment: Tensor
    ) -> Results | None:
        """Rank 0's arguments overwrite the others'. None if a rank could not do its share."""
        flat = backprop.flat
        with torch.no_grad():
            torch._foreach_copy_(flat.parts, backprop.parameters)
            for tensor in (flat.whole, pixels, labels, adjustment):
                distributed.broadcast(tensor, 0)
            torch._foreach_copy_(backprop.parameters, flat.parts)
        flat.whole.zero_()
        logits, failures = pixels.new_zeros(len(labels), len(adjustment)), pixels.new_zeros(1)
        # BatchNorm cannot train on one image.
        shares = min(self.count, max(1, len(labels) // 2))
        own = slice(*(n * len(labels) // shares for n in (self.rank, self.rank + 1)))
        try:
            if self.rank < shares:
                logits[own] = backprop(pixels[own].permute(0, 3, 1, 2), labels[own], adjustment)[0]
        except Exception as error:  # The others are waiting for this rank's answer.
            log.warning("Rank %d could not do its share (%s).", self.rank, type(error).__name__)
            failures += 1
        for tensor in (flat.whole, logits, failures):
            distributed.reduce(tensor, 0)
        return None if failures else (logits, flat.whole)

    def backprop_of(self, network: Network, terms: Terms) -> Backprop:
        return Backprop(network, terms.training.batch_size // self.count)


class _SharedBackprop(Backprop):
    """A batch that the ranks do not finish is done again at rank 0."""

    def __init__(self, group: _Group, network: Network, terms: Terms) -> None:
        super().__init__(network, terms.training.batch_size)
        self._group = group
        self._terms = terms
        self._own_share = group.backprop_of(network, terms)

    def __call__(self, inputs: Tensor, labels: Tensor, adjustment: Tensor) -> Results:
        if not self._group.is_broken:
            pixels = inputs.permute(0, 2, 3, 1).contiguous()
            try:
                self._announce(pixels)
                if sums := self._group.sum_gradients(self._own_share, pixels, labels, adjustment):
                    return sums
            except RuntimeError as error:
                self._group.is_broken = True
                log.error("A rank is gone (%s). Rank 0 trains alone.", type(error).__name__)
        return super().__call__(inputs, labels, adjustment)

    def _announce(self, pixels: Tensor) -> None:
        group = self._group
        is_new = not group.holds or group.holds() is not self.network
        terms = dump_terms(self._terms) if is_new else None
        order = {"terms": terms, "shape": pixels.shape, "seed": torch.initial_seed()}
        group.pass_on(json.dumps(order).encode())
        if is_new:
            group.pass_on(safetensors.numpy.save(self.network.whole()))
            group.holds = weakref.ref(self.network)


_group: _Group | None = None


def lead() -> None:
    """At rank 0, once the ranks have joined."""
    global _group
    if distributed.is_initialized():
        _group = _Group()
        log.info("Training on %d ranks.", _group.count)


def share_batches(learner: Learner) -> None:
    """A last layer's batches, and a private job's of one patient each, are too small to share."""
    if _group and not learner.network.is_frozen and not learner.terms.privacy:
        learner.backprop = _SharedBackprop(_group, learner.network, learner.terms)


def follow() -> None:
    """The whole life of every other rank. It raises once rank 0 is gone."""
    group = _Group()
    while True:
        order = json.loads(group.pass_on())
        if order["terms"]:
            # The last job's model frees its memory first.
            network = backprop = None
            terms = load_terms(json.loads(order["terms"]), "the job")
            network = Network(terms, start=safetensors.numpy.load(group.pass_on()))
            network.train_mode()
            backprop = group.backprop_of(network, terms)
        assert network and backprop
        if torch.initial_seed() != (seed := order["seed"] + group.rank):
            torch.manual_seed(seed)
        pixels = torch.empty(order["shape"], device=network.device)
        labels = pixels.new_empty(len(pixels), dtype=torch.int64)
        group.sum_gradients(backprop, pixels, labels, pixels.new_empty(len(terms.classes)))
