"""The learning rate of each round."""

from fedsilo.spec.terms import Terms

_WARM_UP_SHARE = 0.1


def rate_factor(terms: Terms, round_number: int) -> float:
    """From 0 to 1. It is plain arithmetic, as libraries' cosines differ in the last bit."""
    if terms.training.schedule == "constant":
        return 1
    done = (round_number - 1) / terms.rounds
    # Bhaskara's form of cos(done * pi / 2), whose square is the usual half cosine to 0.003.
    quarter = 4 * (1 - done * done) / (4 + done * done)
    return min(1, round_number / (_WARM_UP_SHARE * terms.rounds)) * quarter * quarter
