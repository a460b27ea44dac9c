import itertools
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from tenseal import sealapi

from fedsilo.ckks import cipher, ring
from fedsilo.ckks.ring import DEGREE, MODULUS
from fedsilo.ckks.sampling import NOISE_BOUND, NOISE_DEVIATION, Sampler
from fedsilo.secure_sum import shamir

SEED = bytes(range(32))
SIZE = cipher.PIECE + cipher.GRAIN
# These draw on the system's generator, so each may fail by chance once in a billion runs.
CHANCE = 1e-9


def is_uniform(residues):
    cells = np.bincount(np.asarray(residues, np.int64) % MODULUS * 64 // MODULUS, minlength=64)
    return stats.chisquare(cells).pvalue > CHANCE


@pytest.fixture
def summed():
    messages = np.random.default_rng(0).integers(-(2**26), 2**26, (5, SIZE)).astype(np.int32)
    keys = [cipher.new_key() for _ in messages]
    uploads = [cipher.encrypt(m.copy(), key, SEED) for m, key in zip(messages, keys, strict=True)]
    return messages, keys, uploads, cipher.add(uploads)


def test_seal_accepts_the_parameters_at_192_bits():
    parameters = ring.CONTEXT.first_context_data().parms()
    assert sealapi.SEALContext(parameters, False, sealapi.SEC_LEVEL_TYPE.TC192).parameters_set()
    assert MODULUS.bit_length() == 32


def test_a_product_is_that_of_the_ring():
    key, factors = cipher.new_key(), Sampler().uniform(cipher.PIECE)
    (product,) = ring.products(iter([factors]), key)
    with ring.seal_file() as file:
        pair = file.ciphertext(np.concatenate([factors[-DEGREE:], key]), ntt_form=True)
        sealapi.Evaluator(ring.CONTEXT).transform_from_ntt_inplace(pair)
        a, s = file.values(pair, 2 * DEGREE).astype(object).reshape(2, DEGREE)
    for power in (0, 1, 777, DEGREE - 1):
        # X^2048 = -1, so the terms that wrap around change their sign.
        plain, wrapped = a[: power + 1] @ s[power::-1], a[power + 1 :] @ s[:power:-1]
        assert product[-DEGREE + power] == (plain - wrapped) % MODULUS


def test_seals_own_decryptor_opens_the_sum(summed):
    messages, keys, _, total = summed
    key = shamir.add(keys)
    ours = cipher.decrypt(total.copy(), key, SEED)
    assert np.abs(ours - messages.sum(0)).max() <= 5 * NOISE_BOUND

    evaluator = sealapi.Evaluator(ring.CONTEXT)
    public = np.concatenate(list(cipher.public_polynomials(SEED, SIZE))).reshape(-1, DEGREE)
    with ring.seal_file() as file:

        def transformed(polynomial, *, to_ntt):
            pair = file.ciphertext(np.tile(polynomial, 2), ntt_form=not to_ntt)
            step = (
                evaluator.transform_to_ntt_inplace
                if to_ntt
                else evaluator.transform_from_ntt_inplace
            )
            step(pair)
            return file.values(pair, DEGREE)

        decryptor = sealapi.Decryptor(ring.CONTEXT, file.plaintext(key, sealapi.SecretKey))
        blocks = zip(total.reshape(-1, DEGREE), public, ours.reshape(-1, DEGREE), strict=True)
        for b, a, expected in blocks:
            ciphertext = file.ciphertext(
                np.concatenate([transformed(b, to_ntt=True), a]), ntt_form=True
            )
            plain = sealapi.Plaintext()
            decryptor.decrypt(ciphertext, plain)
            opened = transformed(file.values(plain, DEGREE), to_ntt=False)
            assert np.array_equal(cipher.centre(opened.astype(np.int64)), expected)


def test_the_noise_in_a_ciphertext_has_the_stated_spread():
    key, size = cipher.new_key(), 32 * cipher.PIECE
    noise = cipher.decrypt(cipher.encrypt(np.zeros(size, np.int32), key, SEED), key, SEED)
    assert pytest.approx(5.66, abs=0.005) == NOISE_DEVIATION
    assert noise.std() == pytest.approx(NOISE_DEVIATION, rel=0.006)
    assert abs(noise.mean()) < 0.04
    seen = np.bincount(np.clip(noise, -20, 20) + 20)
    edges = stats.binom.cdf(np.arange(-20, 20) + 64, 128, 0.5)
    assert stats.chisquare(seen, np.diff([0, *edges, 1]) * size).pvalue > CHANCE


def test_noise_and_keys_are_fresh_whatever_the_seed():
    key, message = cipher.new_key(), np.zeros(cipher.GRAIN, np.int32)
    np.random.seed(0)
    first = cipher.encrypt(message.copy(), key, SEED)
    np.random.seed(0)
    assert (first != cipher.encrypt(message.copy(), key, SEED)).mean() > 0.9
    assert (key != cipher.new_key()).mean() > 0.99


def test_one_upload_is_noise_under_the_summed_key(summed):
    messages, keys, uploads, _ = summed
    opened = cipher.decrypt(uploads[0].copy(), shamir.add(keys), SEED)
    assert is_uniform(uploads[0])
    assert is_uniform(opened.astype(np.int64) - messages[0])
    assert abs(np.corrcoef(opened, messages[0])[0, 1]) < 0.04


def test_each_block_has_its_own_public_polynomial():
    blocks = np.concatenate(list(cipher.public_polynomials(SEED, SIZE))).reshape(-1, DEGREE)
    assert len({block.tobytes() for block in blocks}) == len(blocks)


def test_uniform_values_are_rejected_and_not_reduced():
    drawn = Sampler(SEED).uniform(3_000_000)
    stream = np.frombuffer(Sampler(SEED)._stream.update(bytes(4 * 3_000_100)), "<u4")
    assert (stream >= MODULUS).any()
    assert np.array_equal(drawn, stream[stream < MODULUS][: drawn.size])


def test_any_threshold_of_shares_gives_the_key():
    key = cipher.new_key()
    shares = shamir.split(key, 4, [1, 2, 3, 5, 64, 128])
    for holders in itertools.combinations(shares, 4):
        assert np.array_equal(shamir.combine({h: shares[h] for h in holders}), key)


@pytest.mark.parametrize("threshold", [1, 5, 8, 86, 128])
def test_the_highest_points_and_thresholds_do_not_overflow(threshold):
    key = np.full(DEGREE, MODULUS - 1, np.uint32)
    shares = shamir.split(key, threshold, range(129 - threshold, 129))
    assert np.array_equal(shamir.combine(shares), key)


def test_fewer_shares_give_nothing():
    # Whatever the key, any t - 1 shares are uniform, and so is each thing made of them.
    key = np.zeros(DEGREE, np.uint32)
    shares = shamir.split(key, 4, range(1, 7))
    for count in (1, 2, 3):
        for holders in itertools.combinations(shares, count):
            assert is_uniform(shamir.combine({h: shares[h] for h in holders}))
    # They also fit every other key: one more share can be made up to give it.
    other, known = cipher.new_key(), {h: shares[h] for h in (1, 2, 3)}
    factor = int(shamir.combine({**dict.fromkeys(known, key), 4: np.ones(DEGREE, np.uint32)})[0])
    gap = (other.astype(object) - shamir.combine({**known, 4: key})) * pow(factor, -1, MODULUS)
    assert np.array_equal(shamir.combine({**known, 4: (gap % MODULUS).astype(np.uint32)}), other)


def test_keys_reach_seal_through_memory_and_not_through_a_disk():
    def open_files():
        return {link.resolve() for link in Path("/proc/self/fd").iterdir()}

    before = open_files()
    with ring.seal_file():
        opened = {path.name for path in open_files() - before}
    assert "memfd:fedsilo-seal (deleted)" in opened
