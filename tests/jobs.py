"""Small jobs for tests."""

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from fedsilo.secure_sum.charter import Charter, enlist, offer
from fedsilo.secure_sum.envelope import Signer
from fedsilo.spec.terms import Terms
from fedsilo.v1 import secure_sum_pb2 as pb

# A real timm architecture with BatchNorm, small enough to train in milliseconds.
TINY = {"name": "test_resnet", "train": "all", "imageSize": 32, "weights": "random"}


def make_terms(**changes):
    fields = {"dataset": "slides", "classes": ["benign", "malignant"], "model": TINY, "rounds": 3}
    return Terms.model_validate(fields | changes)


def make_signers(count):
    return [Signer(f"silo-{n:03}", Ed25519PrivateKey.generate()) for n in range(count)]


def make_charter(signers, weights=None, terms=None, uid="job-1", name="study"):
    job = offer(uid, name, terms or make_terms())
    weights = weights or [100 + 7 * n for n in range(len(signers))]
    enlistments = [enlist(job, s, weight) for s, weight in zip(signers, weights, strict=True)]
    return Charter(pb.Charter(job=job, enlistments=enlistments))
