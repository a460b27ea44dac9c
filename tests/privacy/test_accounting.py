import math

import pytest
from prv_accountant import GaussianMechanism, PoissonSubsampledGaussianMechanism, PRVAccountant
from scipy.stats import norm

from fedsilo.privacy.accounting import NoisySums, budget_for, epsilon_of
from jobs import TINY, make_terms

HEAD = TINY | {"train": "head"}


def independent_bounds(sums, delta):
    """By Microsoft's accountant, which shares no code with Opacus's."""
    mechanisms = [
        PoissonSubsampledGaussianMechanism(each.rate, each.noise)
        if each.rate < 1
        else GaussianMechanism(each.noise)
        for each in sums
    ]
    counts = [each.count for each in sums]
    accountant = PRVAccountant(mechanisms, 0.01, delta / 1000, counts)
    lower, _, upper = accountant.compute_epsilon(delta, counts)
    return lower, upper


@pytest.mark.parametrize(
    ("epsilon", "job"),
    [
        (1, {"model": HEAD, "rounds": 50}),
        (3, {"strategy": {"name": "fedavg"}, "rounds": 20}),
        (8, {"rounds": 50}),
    ],
)
def test_a_job_spends_its_epsilon_by_an_independent_accountant(epsilon, job):
    sums = list(budget_for(make_terms(privacy={"epsilon": epsilon}, **job)).values())
    ours, (lower, upper) = epsilon_of(sums, 1e-5), independent_bounds(sums, 1e-5)
    assert 0.99 * epsilon < ours <= epsilon
    assert lower <= ours <= 1.01 * upper


def test_unlike_jobs_add_up_as_the_independent_accountant_says():
    sums = [NoisySums(noise=2, rate=0.05, count=100), NoisySums(noise=20, count=30)]
    ours, (lower, upper) = epsilon_of(sums, 1e-6), independent_bounds(sums, 1e-6)
    assert lower <= ours <= 1.01 * upper
    assert ours < sum(epsilon_of([each], 1e-6) for each in sums)


@pytest.mark.parametrize("noise", [0.3, 1, 4, 25])
def test_one_sum_costs_what_the_exact_formula_says(noise):
    def delta_at(epsilon):
        half, shift = 1 / (2 * noise), epsilon * noise
        return norm.cdf(half - shift) - math.exp(epsilon) * norm.cdf(-half - shift)

    epsilon = epsilon_of([NoisySums(noise=3 * noise, count=9)], 1e-5)
    assert delta_at(epsilon) <= 1e-5 < delta_at(0.98 * epsilon)


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ({"model": HEAD, "strategy": {"name": "closed-form"}, "rounds": 1}, "without noise"),
        ({"strategy": {"closedFormStart": True}}, "closedFormStart"),
        ({"model": TINY | {"batchNorm": "shared"}}, "batchNorm to frozen"),
        ({"training": {"oversampling": 0.5}}, "same chance"),
        ({"training": {"localEpochs": 2}}, "within privacy.steps"),
        ({"model": HEAD, "rounds": 1}, "only centres"),
        ({"model": TINY | {"startFrom": "earlier"}, "rounds": 0}, "trains nothing"),
        ({"strategy": {"name": "fedavg"}, "training": {"localEpochs": 9}, "rounds": 2000}, "100,0"),
    ],
)
def test_what_would_leave_without_noise_is_refused(job, words):
    with pytest.raises(ValueError, match=words):
        make_terms(privacy={"epsilon": 3}, **job)
