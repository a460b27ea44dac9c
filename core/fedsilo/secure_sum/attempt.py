"""One try at one sum. Every signature and sealed message in it is bound to its id."""

from collections.abc import Sequence

from fedsilo.ckks.cipher import WORD
from fedsilo.digests import digest
from fedsilo.secure_sum.charter import Charter
from fedsilo.secure_sum.codec import Codec
from fedsilo.secure_sum.envelope import PROTOCOL_VERSION
from fedsilo.secure_sum.layout import Layout, layout_digest
from fedsilo.v1 import secure_sum_pb2 as pb


class Attempt:
    """Each party derives this for itself, so none can be told a false id.

    `base` is the digest of the checkpoint that the step starts from.
    """

    def __init__(self, charter: Charter, opening: pb.Opening, layout: Layout, base: bytes) -> None:
        self.charter = charter
        self.opening = opening
        self.step = opening.step
        self.number = opening.attempt
        self.base = base
        # A sum of nothing reveals nothing, so its contributors may differ on a retry.
        self.holds_data = bool(layout)
        self.id = digest(
            "attempt",
            PROTOCOL_VERSION,
            charter.job.uid,
            charter.digest,
            self.step,
            self.number,
            layout_digest(layout),
            base,
        )
        self.seed = digest("public polynomials", self.id)
        weights = {name: member.weight for name, member in charter.members.items()}
        self.codec = Codec(layout, weights, charter.terms.secure_sum.update_bound, self.id)
        self.upload_bytes = self.codec.size * WORD.itemsize


def vote_on(contributors: Sequence[str]) -> bytes:
    return digest("contributors", *contributors)
