"""Each part against a small example that is worked out here, with no code of ours."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import tensor
from torchvision.transforms.v2 import RandAugment

from fedsilo.learning.network import best_device
from fedsilo.strategies.semi import fedirm, imfed, losses
from fedsilo.strategies.semi.pseudo_labels import Alignment, instability, most_stable
from fedsilo.strategies.semi.rand_augment import rand_augment
from fedsilo.strategies.semi.views import Views, cut_out
from jobs import TINY

QUICK = {"batchSize": 8}
TERMS = {"labelled", "mixed", "strong", "rotation", "balanced labelled", "balanced unlabelled"}


def close(actual, expected, atol=1e-5):
    np.testing.assert_allclose(torch.as_tensor(actual).detach(), expected, atol=atol)


def unlabelled(samples):
    return [replace(sample, label=None) for sample in samples]


@pytest.mark.parametrize("side", [32, 45])
def test_rand_augment_gives_each_image_what_torchvision_gives_it_alone(side):
    torch.manual_seed(0)
    images = torch.randint(20, 230, (200, 3, side, side), dtype=torch.uint8).to(best_device())
    torch.manual_seed(1)
    found = rand_augment(images)
    torch.manual_seed(1)
    expected = torch.stack([RandAugment(fill=128)(image) for image in images])
    # A value or a position that is halfway between two may round either way.
    assert ((found.int() - expected).abs() > 1).float().mean((1, 2, 3)).max() < 0.02


def test_imbalance_factors_and_how_the_unlabelled_mask_tightens():
    factors = losses.imbalance_factors([100, 20, 5])
    close(factors, [0.05, 0.25, 1])
    close(losses.unlabelled_chances(factors, 0), [1, 1, 1])
    close(losses.unlabelled_chances(factors, 0.5), [0.525, 0.625, 1])
    close(losses.unlabelled_chances(factors, 1), factors)


def test_the_balancing_heads_labelled_term_is_a_mean_over_the_whole_batch():
    outputs = tensor([[0.8, 0.2], [0.6, 0.4], [0.5, 0.5]]).log()
    loss = losses.balanced_labelled_loss(
        outputs, tensor([0, 0, 1]), tensor([0.25, 1]), lots=tensor([0.2, 0.3, 0.9])
    )
    close(loss, -(math.log(0.8) + math.log(0.5)) / 3)


def test_its_unlabelled_term_keeps_only_sure_images_that_pass_the_mask():
    guesses = tensor([[0.96, 0.04], [0.97, 0.03], [0.06, 0.94], [0.01, 0.99]])
    strong = [tensor([[0.5, 0.5]] * 4).log(), tensor([[0.8, 0.2]] * 4).log()]
    loss, kept = losses.balanced_unlabelled_loss(
        strong, guesses, 0.95, tensor([0.5, 1]), lots=tensor([0.4, 0.6, 0, 0.9])
    )
    assert kept.tolist() == [True, False, False, True]
    second_view = -(0.97 * math.log(0.8) + 1.03 * math.log(0.2))
    close(loss, (2 * math.log(2) + second_view) / 8)


def test_mixup_and_turns():
    close(losses.mix(tensor([[1.0, 0], [0, 1]]), tensor([1, 0]), 0.7), [[0.7, 0.3], [0.3, 0.7]])
    torch.manual_seed(0)
    shares = [losses.mixing_share() for _ in range(2000)]
    expected = np.abs(np.random.default_rng(0).beta(0.75, 0.75, 10**5) - 0.5).mean() + 0.5
    assert min(shares) >= 0.5 and np.mean(shares) == pytest.approx(expected, abs=0.01)
    square = tensor([[1, 2], [3, 4]]).expand(3, 1, 2, 2)
    close(
        losses.turned(square, tensor([0, 1, 2])).flatten(1),
        [[1, 2, 3, 4], [2, 4, 1, 3], [4, 3, 2, 1]],
    )


def test_the_selector_keeps_what_an_adversarial_step_moves_least():
    # With log-odds 3x + 4y, the step is +-(0.6, 0.8) times its length, so they move by +-1.
    def predict(points):
        return torch.stack([points @ tensor([3.0, 4]), torch.zeros(len(points))], 1)

    def divergence(before, after):
        p, q = (1 / (1 + math.exp(-odds)) for odds in (before, after))
        return p * math.log(p / q) + (1 - p) * math.log((1 - p) / (1 - q))

    torch.manual_seed(0)
    moved = instability(predict, tensor([[0.0, 0], [2, 0], [0, -0.75], [0.2, 0]]), 0.2)
    for found, odds in zip(moved.tolist(), (0, 6, -3, 0.6), strict=True):
        assert min(abs(found - divergence(odds, odds + step)) for step in (1, -1)) < 1e-5
    assert most_stable(moved, 0.5).tolist() == [1, 2]


def test_alignment_and_sharpening():
    aligned = Alignment(tensor([0.5, 0.5])).pseudo_labels(tensor([[0.9, 0.1], [0.7, 0.3]]))
    # Over the mean (0.8, 0.2), the odds are 9 to 4 and 7 to 12. Then they are squared.
    close(aligned, [[81 / 97, 16 / 97], [49 / 193, 144 / 193]])
    close(Alignment(None).pseudo_labels(tensor([[0.75, 0.25]])), [[0.9, 0.1]])


def test_alignment_forgets_the_129th_batch_back():
    alignment, even = Alignment(tensor([0.5, 0.5]), [tensor([1.0, 0])]), tensor([[0.5, 0.5]])
    firsts = [alignment.pseudo_labels(even)[0, 0].item() for _ in range(128)]
    assert firsts[126] == pytest.approx(127**2 / (127**2 + 129**2))
    assert firsts[127] == 0.5


def test_a_steps_terms_have_the_papers_weights(table, samples):
    # A model that answers 1 to 1 to everything has a cross-entropy of log 2 against any target.
    seated = table(
        samples[:8],
        strategy={
            "name": "semi-supervised",
            "semiSupervised": {"method": "paper", "confidence": 0, "labelledMask": False},
        },
        training={"classBalance": False},
    )
    strategy, learner = seated.strategies[0], seated.learners[0]
    seated.play()
    for parameter in [*learner.network.head.parameters(), *strategy._heads.parameters()]:
        parameter.detach().zero_()
    labelled, weak, *strong = torch.randn(4, 5, 3, 32, 32, device=best_device())
    labels = tensor([0, 1, 0, 1, 0], device=best_device())
    found = strategy.step_losses(Views(labelled, labels, weak, strong), 0.4, 0)
    weights = {"labelled": 1, "mixed": 0.6, "strong": 0.2, "rotation": 1}
    weights |= {"balanced labelled": 1, "balanced unlabelled": 1}
    assert {t: loss.item() / math.log(2) for t, loss in found.items()} == pytest.approx(weights)


@pytest.mark.parametrize(
    ("switch", "gone"),
    [
        ({}, set()),
        ({"remixMatch": False}, {"mixed", "strong"}),
        ({"rotation": False, "stableShare": 1, "alignment": "none"}, {"rotation"}),
        (
            {"balancingHead": False, "alignment": "prior"},
            {"balanced labelled", "balanced unlabelled"},
        ),
    ],
)
def test_silos_with_labels_without_and_with_both_and_each_part_switched_off(
    table, samples, switch, gone
):
    silos = samples[::12], unlabelled(samples[1::9]), samples[2::24] + unlabelled(samples[3::9])
    strategy = {"name": "semi-supervised", "semiSupervised": {"method": "paper"} | switch}
    seated = table(*silos, strategy=strategy, training=QUICK)
    before = seated.shared.model["fc.weight"]
    (findings,) = seated.play()
    assert set(findings.losses) == TERMS - gone
    assert not np.array_equal(seated.shared.model["fc.weight"], before)
    if "remixMatch" not in switch:
        share = switch.get("stableShare", 0.7)
        assert sum(findings.pseudo_labels.values()) == pytest.approx(4 * round(share * 8))
        assert ("batch means" in seated.memories[1]) == (switch.get("alignment") != "none")


def test_fedirms_matrix_loss_and_weight():
    outputs, labels = tensor([[4.0, 0, 0], [0, 0, 0], [0, 0, 2]]), tensor([0, 0, 2])
    high, low = math.e / (math.e + 2), 1 / (math.e + 2)
    ours = fedirm.relation_matrix(outputs, labels)
    close(ours, [[high, low, low], [0, 0, 0], [low, low, high]])
    theirs = tensor([[1 / 3] * 3, [1 / 3] * 3, [0, 0, 0]])
    there = sum(p * math.log(3 * p) for p in (high, low, low))
    back = sum(math.log(1 / 3 / p) / 3 for p in (high, low, low))
    close(fedirm.relation_loss(ours, theirs), (there + back) / 2)
    weights = [fedirm.unlabelled_weight(number) for number in (0, 15, 30, 99)]
    assert weights == pytest.approx([15 * math.exp(-5), 15 * math.exp(-1.25), 15, 15])


def test_fedirm_shares_the_labelled_silos_matrix(table, samples):
    benign = [sample for sample in samples if sample.label == "benign"][:6]
    silos = samples[::12], benign, unlabelled(samples[1::9])
    seated = table(*silos, strategy={"name": "fedirm"}, training=QUICK)
    findings = seated.play(2)
    close(seated.shared.state["relations"][1], seated.sent[0]["relations"][1])
    close(seated.shared.state["relations"].sum(1), [1, 1])
    assert findings[0].losses["relation"] == 0 < findings[1].losses["relation"]


def test_imfed_semis_sub_banks_and_loss():
    matrix = imfed.transition(tensor([0, 0, 0, 1, 1]), tensor([0, 0, 1, 1, 1]), 2)
    close(matrix, [[0.6 * 2 / 3, 0.6 / 3], [0, 0.4]])
    loss = imfed.sub_bank_loss(tensor([[0.75, 0.25]]).log(), tensor([1]), matrix)
    close(loss, -math.log(0.1 / (0.35 + 0.1)))
    guesses = np.repeat([0, 1, 2], 2000)
    dealt = imfed.deal_sub_banks(guesses, 3, np.random.default_rng(0))
    mixes = np.histogram2d(dealt, guesses, (3, 3))[0]
    assert set(dealt) == {0, 1, 2} and np.linalg.cond(mixes) < 100


def test_imfed_semi_takes_the_whole_step_of_whichever_side_has_its_turn(table, samples):
    seated = table(
        samples[::12], unlabelled(samples[1::3]), strategy={"name": "imfed-semi"}, training=QUICK
    )
    for turn in (0, 1):
        before = seated.shared.model
        seated.play()
        assert seated.sent[turn]["fc.bias"].any() and not seated.sent[1 - turn]["fc.bias"].any()
        close(seated.shared.model["fc.bias"] - before["fc.bias"], seated.sent[turn]["fc.bias"])
        close(seated.shared.model["bn1.running_var"], seated.sent[turn]["bn1.running_var"])


def test_self_training_guesses_once_a_stage_and_draws_a_fixed_mix(table, samples):
    silos = samples[:12] + unlabelled(samples[12:60]), unlabelled(samples[60:120])
    strategy = {"name": "semi-supervised", "selfTraining": {"stages": 3}}
    training = {"localEpochs": 0.5, "oversampling": 0}
    seated = table(*silos, strategy=strategy, rounds=6, training=training)
    drawn, teachers, findings = [], [], []
    for _ in range(6):
        findings += seated.play()
        drawn.append(sum(60 * sent["loss terms"][1] for sent in seated.sent))
        teachers.append(seated.memories[1].get("teacher's logits", np.zeros(1)).sum())
    # The first round does not know yet how many images have no label.
    close(np.array(drawn), [[6, 0], [40, 0], *[[20, 40]] * 4], atol=8)
    assert teachers[0] == teachers[1] != teachers[2] == teachers[3] != teachers[4] == teachers[5]
    assert [set(found.losses) for found in findings[1:3]] == [
        {"labelled"},
        {"labelled", "unlabelled"},
    ]
    close(np.array(list(findings[-1].pseudo_labels.values())), 9 * np.array(seated.counts), atol=3)


def test_self_training_with_no_unlabelled_image_is_fedsgd(table, samples):
    job = {
        "rounds": 2,
        "training": {"localEpochs": 1, "learningRate": 1e-3, "augment": [], "oversampling": 0},
    }
    job["model"] = TINY | {"batchNorm": "frozen"}
    ours, plain = (
        table(samples[:20], strategy={"name": n}, **job) for n in ("self-training", "fedsgd")
    )
    ours.play(2), plain.play(2)
    close(ours.shared.model["fc.weight"], plain.shared.model["fc.weight"])


def test_cutting_out_greys_one_square():
    cut = cut_out(torch.ones(50, 3, 20, 20)) == 0.5
    assert (cut.sum((2, 3)) == 49).all() and len(cut.unique(dim=0)) > 20
