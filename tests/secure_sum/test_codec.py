from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedsilo.ckks.ring import MODULUS
from fedsilo.ckks.sampling import NOISE_BOUND
from fedsilo.secure_sum.codec import Codec
from fedsilo.secure_sum.errors import OutOfRange, ProtocolViolation
from fedsilo.secure_sum.layout import Encoding, Field

LAYOUT = tuple(Field(encoding, (), encoding) for encoding in Encoding)
ZERO = {"change": 0.0, "mean": 0.0, "count": 0}

rows = st.tuples(
    st.integers(1, 10**6),
    st.floats(-16, 16) | st.sampled_from([-16, 16]),
    st.floats(-(2**32), 2**32),
    st.integers(-(2**55), 2**55),
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.sampled_from([1, 2, 3, 4, 11, 16, 17, 64, 128]),
    st.lists(rows, min_size=1, max_size=4),
    st.sampled_from([-NOISE_BOUND, 0, NOISE_BOUND]),
    st.integers(0, 2),
)
def test_sums_survive_the_worst_noise(members, rows, noise, dropped):
    silos = {str(n): rows[n % len(rows)] for n in range(members)}
    codec = Codec(LAYOUT, {name: row[0] for name, row in silos.items()}, 16, b"id")
    names = list(silos)[: max(1, members - dropped)]
    total = sum(
        codec.encode(dict(zip(ZERO, silos[name][1:], strict=True)), name).astype(np.int64) + noise
        for name in names
    )
    assert np.abs(total).max() < MODULUS // 2
    totals = codec.decode(total.astype(np.int32), names)

    weight = sum(silos[name][0] for name in names)
    blow_up = sum(row[0] for row in silos.values()) / weight * len(names) / 2**30
    change, mean = (
        float(sum(Fraction(silos[name][i]) * silos[name][0] for name in names) / weight)
        for i in (1, 2)
    )
    assert totals["count"] == sum(silos[name][3] for name in names)
    assert totals["mean"] == pytest.approx(mean, abs=blow_up + 2e-6)
    assert totals["change"] == pytest.approx(change, abs=16 * (NOISE_BOUND + 1) * blow_up)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("change", v) for v in (np.nan, np.inf, -np.inf, 1e30, 16.001, -16.001)),
        *(("mean", v) for v in (np.nan, np.inf, 1e30)),
        ("count", 2**56),
        ("change", [0.0, 0.0]),
    ],
)
def test_a_value_out_of_range_is_refused_and_never_clipped(name, value):
    with pytest.raises(OutOfRange, match=name):
        Codec(LAYOUT, {"a": 1}, 16, b"id").encode(ZERO | {name: value}, "a")


def test_canaries_show_whose_uploads_were_added():
    codec = Codec(LAYOUT, dict.fromkeys("abcd", 1), 16, b"id")
    total = sum(codec.encode(ZERO, name) for name in "abc")
    assert codec.decode(total, "abc")["count"] == 0
    for claimed in ("abd", "ab", "abcd"):
        with pytest.raises(ProtocolViolation, match="agreed contributors"):
            codec.decode(total, claimed)
