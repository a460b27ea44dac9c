"""Products in Z_q[X] / (X^2048 + 1), by SEAL.

TenSEAL's binding moves polynomials in and out only as files, so this module alone knows SEAL's
serialisation format.
"""

import ctypes
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray
from tenseal import sealapi

Residues = NDArray[np.uint32]

DEGREE = 2048
# The most polynomials that SEAL lets one Ciphertext hold.
BLOCKS_PER_PRODUCT = 16


def _context() -> Any:
    parameters = sealapi.EncryptionParameters(sealapi.SCHEME_TYPE.CKKS)
    parameters.set_poly_modulus_degree(DEGREE)
    parameters.set_coeff_modulus(sealapi.CoeffModulus.Create(DEGREE, [32]))
    context = sealapi.SEALContext(parameters, False, sealapi.SEC_LEVEL_TYPE.TC128)
    assert context.parameters_set()
    return context


CONTEXT = _context()
MODULUS: int = CONTEXT.first_context_data().parms().coeff_modulus()[0].value()

_EVALUATOR = sealapi.Evaluator(CONTEXT)
_PARAMETERS_ID = struct.pack("<4Q", *CONTEXT.first_parms_id())
# Magic number, header size and version; compression; two zero bytes; total size.
_HEADER = struct.Struct("<5sB2xQ")
_ZSTD = 2
_LIBC = ctypes.CDLL(None, use_errno=True)
_CLOSE_ON_EXEC = 1


class SealFile:
    """Carries objects to SEAL and back. One thread at a time."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._path = f"/proc/self/fd/{descriptor}"
        # compression.zstd cannot reuse a decompressor, and takes eight times as long here.
        self._zstd = zstandard.ZstdDecompressor()
        sealapi.Plaintext().save(self._path)
        self._magic = os.pread(descriptor, 5, 0)

    def plaintext(self, values: Residues, kind: Any = sealapi.Plaintext) -> Any:
        """A Plaintext, or with `kind` a SecretKey, from one polynomial in NTT form."""
        return self._load(kind(), struct.pack("<Qd", values.size, 1.0), values)

    def ciphertext(self, values: Residues, *, ntt_form: bool) -> Any:
        fields = struct.pack("<BQQQdQ", ntt_form, values.size // DEGREE, DEGREE, 1, 1.0, 1)
        return self._load(sealapi.Ciphertext(), fields, values)

    def values(self, saved: Any, count: int) -> Residues:
        """The last `count` coefficients of a SEAL object: the low halves of its 64-bit words."""
        saved.save(self._path)
        _, compression, size = _HEADER.unpack(os.pread(self._descriptor, _HEADER.size, 0))
        body = os.pread(self._descriptor, size - _HEADER.size, _HEADER.size)
        if compression == _ZSTD:
            body = self._zstd.decompress(body, max_output_size=8 * count + (1 << 16))
        return np.frombuffer(body, "<u4", 2 * count, len(body) - 8 * count)[::2]

    def filler(self, count: int) -> Any:
        """A Ciphertext that, when added to another, fills the high halves of its words with noise.

        `save` always runs zstd, which spends longer on half-empty words than all the arithmetic
        takes, and passes quickly over words that will not compress. SEAL adds by subtracting q at
        most once, so adding noise * 2^32 + q leaves the low halves as they were.
        """
        noise = np.random.default_rng(0).integers(1, 2**32 - 2, count, np.uint64)
        filler = self.ciphertext(np.zeros(count, np.uint32), ntt_form=False)
        # Loading the array alone skips the check that words are below q.
        self._write(b"", (noise << np.uint64(32)) + np.uint64(MODULUS))
        filler.dyn_array().load(self._path)
        return filler

    def _load(self, target: Any, fields: bytes, values: Residues) -> Any:
        size = 2 * _HEADER.size + len(_PARAMETERS_ID) + len(fields) + 8 + 8 * values.size
        self._write(_HEADER.pack(self._magic, 0, size) + _PARAMETERS_ID + fields, values)
        target.load(CONTEXT, self._path)
        return target

    def _write(self, head: bytes, array: NDArray[np.unsignedinteger[Any]]) -> None:
        head += _HEADER.pack(self._magic, 0, _HEADER.size + 8 + 8 * array.size)
        os.pwritev(
            self._descriptor, [head + struct.pack("<Q", array.size), array.astype("<u8").data], 0
        )


@contextmanager
def seal_file() -> Iterator[SealFile]:
    """Keys pass through this file, so it lives in memory only."""
    # Some builds of Python, such as conda-forge's, have no os.memfd_create.
    descriptor = _LIBC.memfd_create(b"fedsilo-seal", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    with os.fdopen(descriptor, "rb"):
        yield SealFile(descriptor)


def products(factors: Iterator[Residues], key: Residues) -> Iterator[Residues]:
    """Multiply each run of 2 to 16 polynomials by `key`.

    The inputs are in NTT form, where a uniform polynomial is just as uniform; the results are
    coefficients.
    """
    with seal_file() as file:
        multiplier, filler = file.plaintext(key), cache(file.filler)
        for polynomials in factors:
            product = file.ciphertext(polynomials, ntt_form=True)
            _EVALUATOR.multiply_plain_inplace(product, multiplier)
            _EVALUATOR.transform_from_ntt_inplace(product)
            if polynomials.size == BLOCKS_PER_PRODUCT * DEGREE:
                _EVALUATOR.add_inplace(product, filler(polynomials.size))
            yield file.values(product, polynomials.size)
