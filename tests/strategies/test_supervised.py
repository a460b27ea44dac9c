from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from fedsilo.data.sample import Split
from fedsilo.learning.sampling import draw_batches, draw_rates
from fedsilo.learning.schedule import rate_factor
from fedsilo.learning.scoring import Diverged
from fedsilo.learning.turn import NEVER
from fedsilo.spec.base import SpecError
from fedsilo.spec.recipe import Training
from fedsilo.strategies.discriminant import Discriminant
from fedsilo.strategies.registry import find_strategy
from fedsilo.strategies.shared_adam import adam_directions
from jobs import TINY, make_terms

HEAD = TINY | {"train": "head"}
WHOLE_BATCH_SGD = {"optimiser": "sgd", "learningRate": 0.5, "batchSize": 999, "classBalance": False}


def by_class(samples):
    return [[s for s in samples if s.label == label] for label in ("benign", "malignant")]


def features(learner):
    return learner.features_of(learner.samples[Split.TRAIN]).matrices(NEVER)[0].astype("f8")


def head_of(table):
    return np.column_stack([table.shared.model["fc.weight"], table.shared.model["fc.bias"]])


def gradient(learner, head):
    """Of mean cross-entropy, written out."""
    inputs = np.column_stack([features(learner), np.ones(len(learner.labels))])
    odds = np.exp(inputs @ head.T)
    return (odds / odds.sum(1, keepdims=True) - np.eye(2)[learner.labels]).T @ inputs / len(inputs)


@pytest.mark.parametrize("name", ["fedavg", "fedprox", "scaffold", "fedadam"])
def test_local_strategies_follow_their_papers_formulas(table, samples, name):
    strategy = {"name": name, "serverLearningRate": 0.02} | (
        {"proximity": 0.7} if name == "fedprox" else {}
    )
    training = WHOLE_BATCH_SGD | {"localEpochs": 3}
    seated = table(*by_class(samples), model=HEAD, strategy=strategy, training=training)
    shared, shares = head_of(seated).astype("f8"), np.array(seated.weights) / len(samples)
    own, pooled, first, second = [0, 0], 0, 0, 0
    for number in (1, 2, 3):
        changes = []
        for silo, learner in enumerate(seated.learners):
            local = shared.copy()
            correction = pooled - own[silo] if name == "scaffold" else 0
            for _ in range(3):
                pull = 0.7 * (local - shared) if name == "fedprox" else 0
                local -= 0.5 * (gradient(learner, local) + pull + correction)
            # The paper's second option.
            own[silo] = own[silo] - pooled + (shared - local) / (3 * 0.5)
            changes.append(local - shared)
        pooled, change = np.tensordot(shares, own, 1), np.tensordot(shares, changes, 1)
        if name == "fedadam":
            first, second = 0.9 * first + 0.1 * change, 0.99 * second + 0.01 * change**2
            spread = np.sqrt(second / (1 - 0.99**number))
            change = 0.02 * first / (1 - 0.9**number) / (spread + 1e-6 / (1 - 0.9**number))
        shared = shared + change
    seated.play(3)
    np.testing.assert_allclose(head_of(seated), shared, atol=2e-4)


@pytest.mark.usefixtures("without_tf32")
def test_fedsgd_over_one_class_silos_is_training_on_the_pooled_images(table, samples):
    job = {
        "model": TINY | {"batchNorm": "frozen"},
        "strategy": {"name": "fedsgd"},
        "training": {"localEpochs": 1, "augment": [], "oversampling": 0},
    }
    apart, pooled = table(*by_class(samples[::3]), **job), table(samples[::3], **job)
    before = pooled.shared.model
    apart.play(2), pooled.play(2)
    assert np.abs(pooled.shared.model["conv1.0.weight"] - before["conv1.0.weight"]).max() > 1e-4
    for name, value in pooled.shared.model.items():
        np.testing.assert_allclose(apart.shared.model[name], value, atol=2e-5, err_msg=name)


def test_the_shared_adam_is_adam():
    weight, state, ours = torch.zeros(50, requires_grad=True), {}, np.zeros(50)
    adam = torch.optim.Adam([weight], 1, betas=(0.9, 0.99))
    for given in np.random.default_rng(0).normal(size=(20, 50)):
        weight.grad = torch.tensor(given).float()
        adam.step()
        directions, state = adam_directions(state, [("w", given)])
        ours -= directions["w"]
    np.testing.assert_allclose(ours, weight.detach(), atol=5e-3)


@pytest.mark.parametrize("silos", [3, 11, 50])
def test_the_closed_form_is_the_pooled_one_to_the_last_bit(table, samples, silos):
    job = {
        "model": HEAD,
        "strategy": {"name": "closed-form"},
        "rounds": 1,
        "training": {"views": 2},
    }
    pooled, apart = table(samples, **job), table(*np.array_split(samples, silos), **job)
    pooled.play(), apart.play()
    assert head_of(pooled).any()
    assert head_of(pooled).tobytes() == head_of(apart).tobytes()


@pytest.mark.parametrize("class_balance", [False, True])
def test_the_closed_form_is_linear_discriminant_analysis(class_balance):
    random = np.random.default_rng(0)
    sizes = [400, 400, 400] if class_balance else [900, 200, 100]
    labels = np.repeat(range(3), sizes)
    rows = (random.normal(size=(1200, 12)) + 0.3 * random.normal(size=(3, 12))[labels]).astype("f4")
    rows = rows @ random.normal(size=(12, 12)).astype("f4")
    discriminant = Discriminant(12, [*sizes, 0], class_balance)
    weights, biases = discriminant.solve(discriminant.moments([rows], labels), 0.3)
    ours = torch.tensor(rows @ weights.T + biases).softmax(1).numpy()
    theirs = LinearDiscriminantAnalysis("lsqr", 0.3).fit(rows, labels).predict_proba(rows)
    np.testing.assert_allclose(ours[:, :3], theirs, atol=0.02)
    assert ours[:, 3].max() < 1e-30


@pytest.mark.parametrize(("views", "rows"), [(1, 40), (40, 1)])
def test_moments_are_exact_beyond_what_a_float_holds(views, rows):
    # With 44 images in a class, the scale is 2^14.
    discriminant, labels = Discriminant(3, [44], True), np.zeros(rows, int)
    whole = np.random.default_rng(0).integers(2**24 - 999, 2**24, (views, rows, 3))
    features, exact = (whole / 2**14).astype("f4"), whole.reshape(-1, 3).astype(object)
    found = discriminant.moments(features, labels)["second moments"]
    assert found.tolist() == (exact.T @ exact)[np.triu_indices(3)].tolist()
    assert found.min() > 2**53
    with pytest.raises(Diverged, match="too large"):
        discriminant.moments(2 * features, labels)


def test_a_small_class_is_not_penalised_for_the_noise_in_its_mean():
    random, ours, plain = np.random.default_rng(0), [], []
    labels, centres = np.repeat([0, 1], [2000, 40]), np.array([[0] * 200, [0.15] * 200])
    # Halfway between the true means, a fair rule is undecided.
    halfway, discriminant = centres.mean(0), Discriminant(200, [2000, 40], True)
    for _ in range(8):
        rows = (centres[labels] + random.normal(size=(2040, 200))).astype("f4")
        weights, biases = discriminant.solve(discriminant.moments([rows], labels), 0.9)
        ours.append(np.diff(weights @ halfway + biases))
        textbook = LinearDiscriminantAnalysis("lsqr", 0.9, priors=[0.5, 0.5]).fit(rows, labels)
        plain.append(textbook.decision_function([halfway]))
    assert np.mean(plain) < -2 and abs(np.mean(ours)) < 0.4


def test_fine_tuning_starts_from_the_closed_form(table, samples):
    start = table(samples, model=HEAD, strategy={"name": "closed-form"}, rounds=1)
    tuned = table(*by_class(samples), strategy={"name": "fedavg", "closedFormStart": True})
    before = tuned.shared.model["conv1.0.weight"]
    start.play(), tuned.play()
    np.testing.assert_allclose(head_of(tuned), head_of(start), rtol=1e-3, atol=1e-3)
    assert np.array_equal(tuned.shared.model["conv1.0.weight"], before)
    tuned.play()
    assert not np.array_equal(tuned.shared.model["conv1.0.weight"], before)


def test_local_batch_norm_goes_on_from_the_silos_own_and_the_model_has_their_mean(table, samples):
    seated = table(
        samples[:8],
        samples[8:48],
        model=TINY | {"batchNorm": "local"},
        training={"batchSize": 8, "oversampling": 0},
    )
    seated.play(2)
    assert [memory["own bn1.num_batches_tracked"] for memory in seated.memories] == [2, 10]
    mean = np.average([memory["own bn1.weight"] for memory in seated.memories], 0, seated.weights)
    np.testing.assert_allclose(seated.shared.model["bn1.weight"], mean, atol=1e-6)


@pytest.mark.parametrize("name", ["fedavg", "fedsgd"])
def test_balance_gives_a_rare_class_its_due_though_a_silo_lacks_it(table, samples, name):
    # One image under both labels, so all that can be learnt is how common each is.
    common, rare = (replace(samples[0], label=label) for label in ("malignant", "benign"))
    chances = []
    for class_balance in (False, True):
        training = {"classBalance": class_balance, "localEpochs": 1, "learningRate": 0.02}
        silos = [common] * 40, [common] * 32 + [rare] * 8
        seated = table(*silos, model=HEAD, strategy={"name": name}, rounds=80, training=training)
        seated.play(80)
        chances.append(torch.tensor(seated.learners[1].logits(Split.TRAIN)).softmax(1)[0, 0])
    assert chances[0] < 0.2 < 0.4 < chances[1] < 0.6


def test_fractions_of_an_epoch_draw_every_image_evenly_and_rare_ones_more():
    training, labels = (
        Training(local_epochs=0.05, oversampling=0.5, batch_size=16),
        np.repeat([0, 1], [900, 100]),
    )
    rates = draw_rates([900, 100], training)[labels]
    batches = [b for number in range(200) for b in draw_batches(rates, training, "a", number)]
    times = np.bincount(np.concatenate(batches))
    assert np.abs(times - 10 * np.array([5 / 6, 2.5])[labels]).max() <= 1
    assert {len(batch) for batch in batches} <= set(range(2, 18))


def test_the_cosine_schedule():
    terms = make_terms(rounds=100, training={"schedule": "cosine"})
    expected = [min(1, n / 10) * (1 + np.cos(np.pi * (n - 1) / 100)) / 2 for n in range(1, 101)]
    np.testing.assert_allclose([rate_factor(terms, n) for n in range(1, 101)], expected, atol=3e-3)


def test_a_strategy_that_the_hospital_has_not_installed():
    with pytest.raises(SpecError, match=r"mylab\.median is not installed"):
        find_strategy("mylab.median")
