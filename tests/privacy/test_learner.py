"""What a silo gives out: one patient moves it by no more than the noise is made for."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import kstest
from torch.nn.functional import cross_entropy

from fedsilo.data.check import check_data
from fedsilo.data.sample import OWN_GROUP, Sample, Split
from fedsilo.data.source import DataSource
from fedsilo.errors import ReportableError
from fedsilo.learning.network import Network
from fedsilo.learning.turn import NEVER, Shared, Turn
from fedsilo.privacy import strategies
from fedsilo.privacy.accounting import NoisySums
from fedsilo.privacy.learner import PrivateLearner
from fedsilo.privacy.noise import ClippedSum
from fedsilo.privacy.strategies import private_strategy
from fedsilo.privacy.units import split_independently
from fedsilo.spec.privacy import PRIVATE_STRATEGIES
from fedsilo.spec.terms import Evaluation
from fedsilo.strategies.fedavg import FedAvg
from jobs import TINY, make_terms
from plaintext import Table

HEAD = TINY | {"train": "head"}
NO_NOISE = 1e-12


@pytest.fixture(scope="module")
def samples(slides):
    return [replace(s, split=Split.TRAIN) for s in check_data(DataSource(path=slides)).samples]


@pytest.fixture(scope="module")
def few(samples):
    patients = sorted({sample.patient for sample in samples})
    return [s for s in samples if s.patient in (*patients[:2], *patients[-2:])]


@pytest.fixture
def learner_of(tmp_path):
    def make(samples, noise=NO_NOISE, rate=1, network=None, privacy=None, silos=1, **job):
        terms = make_terms(privacy={"epsilon": 3} | (privacy or {}), **job)
        budget = dict.fromkeys(("counts", "centre", "gradients"), NoisySums(noise=noise, rate=rate))
        paid = []
        learner = PrivateLearner(
            "a", network or Network(terms), terms, samples, tmp_path, budget, paid.append, silos
        )
        learner.paid = paid
        return learner

    return make


def table_of(*learners):
    table = Table(learners, weights=[1] * len(learners))
    table.strategies = [private_strategy(each.terms, each.network) for each in learners]
    return table


def summed_gradient(learner):
    turn = Turn(1, Shared({}), [50, 50])
    learner.gradient(turn)
    gradients = [p.grad.flatten() for p in learner.network.parameters().values()]
    return torch.cat(gradients).double().cpu().numpy() * learner.expected_units(turn)


@pytest.mark.parametrize(
    "model",
    [
        {},  # BatchNorm, and activations in place
        {"name": "test_efficientnet", "train": "lastBlocks"},  # timm's own BatchNorm
        {"name": "test_vit"},
        {"train": "head"},
    ],
)
def test_a_patient_moves_the_gradient_by_the_clip_norm(learner_of, few, model):
    job = {
        "model": TINY | model,
        "training": {"augment": [], "batchSize": 2},
        "privacy": {"clipNorm": 0.001},
    }
    whole = learner_of(few, **job)
    before = whole.network.whole()
    rest = [sample for sample in few if sample.patient != few[0].patient]
    without = learner_of(rest, network=whole.network, **job)
    assert len(few) - len(rest) > 2
    gap = np.linalg.norm(summed_gradient(whole) - summed_gradient(without))
    assert gap == pytest.approx(0.001, rel=1e-4)
    assert all(np.array_equal(value, before[n]) for n, value in whole.network.whole().items())


def test_without_clipping_it_is_the_sum_of_the_patients_mean_gradients(learner_of, few):
    training = {"augment": [], "batchSize": 2, "classBalance": False}
    learner = learner_of(few, training=training, privacy={"clipNorm": 1000})
    ours, network = summed_gradient(learner), learner.network
    images = torch.cat(list(learner.inputs[Split.TRAIN].plain(NEVER)))
    sizes = Counter(sample.patient for sample in few)
    outputs = network.model(images).cpu()
    losses = cross_entropy(outputs, torch.tensor(learner.labels), reduction="none")
    loss = losses @ torch.tensor([1 / sizes[sample.patient] for sample in few])
    plain = torch.autograd.grad(loss, list(network.parameters().values()))
    expected = torch.cat([each.flatten() for each in plain]).cpu().numpy()
    # Training may be in bfloat16.
    assert np.linalg.norm(ours - expected) < 0.1 * np.linalg.norm(expected)


def test_local_steps_have_the_pooled_scale_however_many_silos_there_are(learner_of, few):
    job = {
        "model": HEAD,
        "rounds": 1,
        "strategy": {"name": "scaffold"},
        "training": {"classBalance": False},
        "privacy": {"steps": 1},
    }

    def change(*silos):
        table = table_of(*(learner_of(each, silos=len(silos), **job) for each in silos))
        before = table.shared.model["fc.weight"]
        table.play()
        return table.shared.model["fc.weight"] - before

    first = [sample for sample in few if sample.patient == few[0].patient]
    pooled = change(few)
    assert np.abs(pooled).max() > 1e-4
    assert change(first, few[len(first) :]) == pytest.approx(pooled, abs=1e-6)


def test_with_the_image_as_unit_each_image_is_clipped(learner_of, few):
    job = {"training": {"augment": []}, "privacy": {"clipNorm": 0.001, "unit": "image"}}
    one, twins = learner_of(few[:1], **job), learner_of(few[:1] * 3, **job)
    assert np.linalg.norm(summed_gradient(one)) == pytest.approx(0.001, rel=1e-4)
    assert np.linalg.norm(summed_gradient(twins)) == pytest.approx(0.003, rel=1e-4)


def test_a_patient_moves_each_sum_of_a_frozen_backbone_within_its_bound(learner_of, few):
    job = {"model": HEAD, "training": {"views": 2}, "privacy": {"clipNorm": 0.01}}
    whole = learner_of(few, **job)
    rest = [sample for sample in few if sample.patient != few[0].patient]
    without = learner_of(rest, network=whole.network, **job)
    (table := table_of(whole)).play()
    strategy, width = table.strategies[0], len(table.shared.state["centre"])

    def gap(round_number, name):
        turn = Turn(round_number, table.shared, [50, 50])
        first, second = (strategy.contribute(each, turn)[name] for each in (whole, without))
        return np.linalg.norm(first - second)

    assert 0.5 < gap(1, "features") <= (1 + 2 * 0.3**2) ** 0.5
    assert 100 * gap(2, "gradient") == pytest.approx(0.01 * 0.25 * width**0.5, rel=1e-4)
    assert np.abs(whole.census(Split.TRAIN) - without.census(Split.TRAIN)).sum() == 1


def test_the_noise_is_gaussian_of_the_stated_size_and_not_from_the_seed(learner_of):
    first, second = (
        summed_gradient(learner_of([], noise=7, privacy={"clipNorm": 3})) for _ in range(2)
    )
    assert first.std() == pytest.approx(21, rel=0.02)
    assert kstest(first / 21, "norm").pvalue > 1e-9
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.02
    counts = [learner_of([], noise=30).census] * 200
    assert np.std([census(Split.TRAIN) for census in counts]) == pytest.approx(30, rel=0.25)


def test_each_patient_is_drawn_by_a_toss_of_their_own(learner_of):
    many = [Sample(f"/{n}", "benign", f"p{n // 2}", split=Split.TRAIN) for n in range(2000)]
    learner, sizes = learner_of(many, rate=0.2), []
    for _ in range(300):
        torch.manual_seed(0)
        sizes.append(len(drawn := learner.draw()))
    assert {len(unit) for unit in drawn} == {2}
    assert np.mean(sizes) == pytest.approx(200, abs=5)
    assert np.var(sizes) == pytest.approx(1000 * 0.2 * 0.8, rel=0.5)


def test_a_unit_that_is_not_finite_adds_nothing_and_raises_nothing():
    total = ClippedSum(2, 1)
    total.add(torch.tensor([[3, 4], [0, 0], [np.nan, 1], [np.inf, 0], [3e38, 3e38]]), 5)
    assert total.with_noise(NO_NOISE, lambda: None).tolist() == pytest.approx([0.6, 0.8])


@pytest.mark.parametrize("name", PRIVATE_STRATEGIES)
def test_every_sum_is_paid_for_and_no_loss_leaves(learner_of, few, name):
    steps = {} if name == "fedsgd" else {"steps": 2}
    learner = learner_of(few, noise=1, rate=0.3, strategy={"name": name}, privacy=steps)
    table, start = table_of(learner), learner.network.trained()
    findings = table.play(2)
    assert learner.paid == ["counts"] + ["gradients"] * 2 * learner.privacy.steps
    assert table.sent[0]["loss and accuracy"].tolist() == [0, 0]
    assert findings[-1].train_loss is None
    assert not learner.network.statistics
    assert not np.array_equal(table.shared.model["fc.weight"], start["fc.weight"])


def test_a_centred_last_layer_learns_and_serves_on_plain_features(learner_of, samples):
    job = {"model": HEAD, "rounds": 30, "noise": 0.05}
    patients = sorted({sample.patient for sample in samples})
    first = learner_of([s for s in samples if s.patient in patients[::2]], **job)
    others = [s for s in samples if s.patient in patients[1::2]]
    second = learner_of(others, network=first.network, **job)
    table = table_of(first, second)
    start = first.logits(Split.TRAIN)
    table.play(30)
    assert Counter(first.paid) == {"counts": 1, "centre": 1, "gradients": 29}
    logits, state = first.logits(Split.TRAIN), table.shared.state
    assert (logits.argmax(1) == first.labels).mean() > 0.75
    centred = (first.inputs[Split.TRAIN].matrices(NEVER)[0] - state["centre"]) * state["scale"]
    learnt = centred @ state["moved"][:, :-1].T + state["moved"][:, -1]
    assert logits - start == pytest.approx(learnt, abs=1e-3)


def test_an_installed_strategy_must_itself_declare_that_it_uses_only_gradients(monkeypatch):
    class Declared(FedAvg):
        uses_only_gradients = True

    class Heir(Declared):
        pass

    monkeypatch.setattr(strategies, "find_strategy", {"lab.a": Declared, "lab.b": Heir}.get)
    strategies.require_private("lab.a")
    with pytest.raises(ReportableError, match="does not declare uses_only_gradients"):
        strategies.require_private("lab.b")


def test_an_image_without_a_patient_id_is_refused_if_patients_are_to_be_hidden(learner_of, few):
    nameless = [*few, replace(few[0], patient=OWN_GROUP + few[0].digest)]
    with pytest.raises(ReportableError, match="needs a patient id"):
        learner_of(nameless)
    assert len(learner_of(nameless, privacy={"unit": "image"}).units) == len(nameless)


def test_a_patients_side_depends_on_nobody_else():
    many = [Sample(f"/{n}", "benign", f"p{n // 2}") for n in range(4000)]

    def sides(samples, **shares):
        return {s.path: s.split for s in split_independently(samples, Evaluation(**shares))}

    whole = sides(many)
    assert sides(many[:500:-3]).items() <= whole.items()
    shares = [Counter(whole.values())[side] / len(many) for side in Split]
    assert shares == pytest.approx([0.7, 0.1, 0.2], abs=0.03)
    other = sides(many, validation_share=0.25, test_share=0.05)
    assert all((other[path] is Split.TRAIN) == (whole[path] is Split.TRAIN) for path in whole)
    named = sides([replace(many[0], split=Split.TEST), *many[1:]])
    assert [path for path in named if named[path] is Split.TEST] == ["/0", "/1"]
