"""A training step as a CUDA graph: one launch in place of thousands, and no compiler."""

import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from fedsilo.learning.precision import relative_gap

log = logging.getLogger(__name__)

Results = tuple[Tensor, ...]

# Some kernels add in an order that changes from run to run.
_ALLOWED_GAP = 0.05


class Replayed:
    """Runs `work` on the module, for arguments that always have the same shapes.

    The first call records it, and the second holds the replay against `work` on other images. Only
    after that is a replay's result used. Each replay overwrites the last one's results.
    """

    def __init__(self, work: Callable[..., Results], module: nn.Module) -> None:
        self._work = work
        self._module = module
        self._tensors = [*module.parameters(), *module.buffers()]
        self._addresses: list[int] = []
        self._slots: list[Tensor] = []
        self._replay: Callable[[], Results] | None = None
        self.is_trusted = False

    def __call__(self, *arguments: Tensor) -> Results:
        addresses = [tensor.data_ptr() for tensor in self._tensors]
        if not self._slots:
            self._addresses, self._slots = addresses, [each.clone() for each in arguments]
            try:
                with self._undone():
                    self._replay = record(lambda: self._work(*self._slots))
            except RuntimeError as error:
                log.warning("Training has no CUDA graph (%s).", type(error).__name__)
        elif self._replay and addresses == self._addresses:
            for slot, argument in zip(self._slots, arguments, strict=True):
                slot.copy_(argument)
            return self._replay() if self.is_trusted else self._checked(self._replay)
        return self._work(*arguments)

    def _checked(self, replay: Callable[[], Results]) -> Results:
        with self._undone():
            found = [each.clone() for each in replay()]
        results = self._work(*self._slots)
        gaps = [relative_gap(*pair) for pair in zip(found, results, strict=True)]
        self.is_trusted = all(gap <= _ALLOWED_GAP for gap in gaps)
        if not self.is_trusted:
            log.warning("Training has no CUDA graph: a replay gave other numbers.")
            self._replay = None
        return results

    @contextmanager
    def _undone(self) -> Iterator[None]:
        """BatchNorm's statistics and the random generators are put back."""
        kept = [(buffer, buffer.clone()) for buffer in self._module.buffers()]
        try:
            with torch.random.fork_rng([slot.device for slot in self._slots[:1] if slot.is_cuda]):
                yield
        finally:
            for buffer, value in kept:
                buffer.copy_(value)


def record(work: Callable[[], Results]) -> Callable[[], Results]:
    # An old graph that was collected midway would break off the recording.
    gc.collect()
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    try:
        with torch.cuda.stream(stream):
            work()
            # Waiting for the GPU would break off a recording. Here it is a plain error.
            torch.cuda.set_sync_debug_mode("error")
            work()
    finally:
        torch.cuda.set_sync_debug_mode("default")
        torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        results = work()

    def replay() -> Results:
        graph.replay()
        return results

    return replay
