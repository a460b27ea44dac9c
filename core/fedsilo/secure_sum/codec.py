"""Turning arrays into coefficients, and their noisy sum back into means and counts."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedsilo.ckks.cipher import GRAIN
from fedsilo.ckks.sampling import NOISE_BOUND, Sampler
from fedsilo.digests import Tensors, digest
from fedsilo.secure_sum.errors import OutOfRange, ProtocolViolation
from fedsilo.secure_sum.layout import Encoding, Field, Layout

Coefficients = NDArray[np.int32]

# Every sum of coefficients stays within +-2^30, about half of what the modulus allows.
_SUM_BITS = 30
_MEAN_SCALE = 2.0**30
_LIMITS = {Encoding.MEAN: 2**32, Encoding.COUNT: 2**55}
_FEWEST_CANARIES = 16
_CANARY_RANGE = 1 << 22


class Codec:
    """One attempt's encoding. `weights` are those of all N members, whoever contributes."""

    def __init__(
        self, layout: Layout, weights: Mapping[str, int], bound: float, attempt_id: bytes
    ) -> None:
        self._weights = weights
        self._bound = bound
        self._attempt_id = attempt_id
        # An exact value is cut into limbs, with room below for the worst noise of N silos and
        # above for their sum.
        self._guard_bits = (2 * NOISE_BOUND * len(weights)).bit_length()
        self._limb_bits = _SUM_BITS + 1 - self._guard_bits - (len(weights) - 1).bit_length()
        self._shifts = np.arange(0, 64, self._limb_bits, dtype=np.uint64)[:, None]
        self.spans: dict[str, tuple[Field, slice]] = {}
        end = 0
        for field in layout:
            width = 1 if field.encoding is Encoding.CHANGE else self._shifts.size
            self.spans[field.name] = field, slice(end, end := end + width * field.size)
        self._canaries = slice(end, None)
        self.size = -(-(end + _FEWEST_CANARIES) // GRAIN) * GRAIN

    def encode(self, values: Tensors, sender: str) -> Coefficients:
        share = self._share([sender])
        coefficients = np.empty(self.size, np.int32)
        for field, span in self.spans.values():
            value = np.asarray(values[field.name])
            if value.shape != field.shape:
                raise OutOfRange(f"{field.name} has the shape {value.shape}, not {field.shape}")
            self._check_range(field, value)
            if field.encoding is Encoding.COUNT:
                coefficients[span] = self._limbs(value.ravel().astype(np.int64, casting="safe"))
                continue
            scaled = np.multiply(value.ravel(), share * self._scale(field), dtype=np.float64)
            np.rint(scaled, out=scaled)
            exact = field.encoding is Encoding.MEAN
            coefficients[span] = self._limbs(scaled.astype(np.int64)) if exact else scaled
        coefficients[self._canaries] = self._canaries_of(sender)
        return coefficients

    def decode(self, total: Coefficients, contributors: Collection[str]) -> Totals:
        expected = sum(self._canaries_of(name) for name in contributors)
        noise = total[self._canaries].astype(np.int64) - expected
        if np.abs(noise).max() > NOISE_BOUND * len(contributors):
            raise ProtocolViolation("the sum is not that of the agreed contributors")
        return Totals(self, total, contributors)

    def decode_field(
        self, name: str, total: Coefficients, contributors: Collection[str]
    ) -> NDArray[Any]:
        field, span = self.spans[name]
        summed: NDArray[Any] = total[span]
        if field.encoding is not Encoding.CHANGE:
            summed = self._join_limbs(summed, len(contributors))
        if field.encoding is not Encoding.COUNT:
            summed = summed / (self._scale(field) * self._share(contributors))
        return summed.reshape(field.shape)

    def _share(self, names: Collection[str]) -> float:
        return sum(self._weights[name] for name in names) / sum(self._weights.values())

    def _scale(self, field: Field) -> float:
        return 2.0**_SUM_BITS / self._bound if field.encoding is Encoding.CHANGE else _MEAN_SCALE

    def _check_range(self, field: Field, value: NDArray[Any]) -> None:
        limit = _LIMITS.get(field.encoding, self._bound)
        # Written so that NaN fails too. The value itself stays out of the message.
        if value.size and not -limit <= value.min().item() <= value.max().item() <= limit:
            if not np.isfinite(value).all():
                raise OutOfRange(f"{field.name} is not finite; try a lower learning rate")
            fix = "; lower the learning rate or raise secureSum.updateBound"
            is_change = field.encoding is Encoding.CHANGE
            raise OutOfRange(f"{field.name} is beyond +-{limit:g}{fix if is_change else ''}")

    def _limbs(self, integers: NDArray[np.int64]) -> NDArray[np.int64]:
        limbs = (integers.view(np.uint64) >> self._shifts) & np.uint64((1 << self._limb_bits) - 1)
        centred = limbs.view(np.int64) - (1 << self._limb_bits - 1)
        return (centred << self._guard_bits).ravel()

    def _join_limbs(self, summed: Coefficients, contributors: int) -> NDArray[np.int64]:
        noisy = summed.astype(np.int64).reshape(self._shifts.size, -1)
        limbs = (noisy + (1 << self._guard_bits - 1)) >> self._guard_bits
        limbs += contributors << self._limb_bits - 1
        # Two's complement: the carries beyond 64 bits fall away.
        joined = (limbs.view(np.uint64) << self._shifts).sum(axis=0)
        return joined.view(np.int64)

    def _canaries_of(self, sender: str) -> NDArray[np.int64]:
        """Public values that fill the last block, and show whose uploads were added."""
        sampler = Sampler(digest("canaries", self._attempt_id, sender))
        return sampler.uniform(self.size - self._canaries.start).astype(np.int64) % _CANARY_RANGE


class Totals(Mapping[str, NDArray[Any]]):
    """A decrypted sum, decoded one array at a time: float64 means and int64 counts."""

    def __init__(self, codec: Codec, total: Coefficients, contributors: Collection[str]) -> None:
        self._codec = codec
        self._total = total
        self.contributors = contributors

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._codec.decode_field(name, self._total, self.contributors)

    def __iter__(self) -> Iterator[str]:
        return iter(self._codec.spans)

    def __len__(self) -> int:
        return len(self._codec.spans)
