from fedsilo_operator.model_card import model_card
from jobs import TINY, make_terms
from report.results import make_result

CONFIG = {"pretrained_cfg": {"input_size": [3, 32, 32]}}


def result_of(classes=("benign", "malignant"), purpose="", **changes):
    spec = make_terms(classes=list(classes), purpose=purpose).model_dump(mode="json")
    return make_result(classes, compare=False, spec=spec, modelDigest="ab12", **changes)


def test_it_holds_the_scores_the_silos_and_the_limits():
    result = result_of()
    card = model_card(result, CONFIG)
    assert f"| AUC | {result['scores']['federated']['auc']:.3f} |" in card
    assert "| Silos needed for each sum | 8 of 11 |" in card
    assert all(silo["fingerprint"] in card for silo in result["silos"])
    assert "not a medical device" in card


def test_it_says_how_the_model_was_made_and_how_to_read_it():
    spec = make_terms(strategy={"name": "fedprox"}, model=TINY | {"train": "lastBlocks"})
    result = result_of() | {"spec": spec.model_dump(mode="json")}
    card = model_card(result, CONFIG | {"fedsilo": {"temperature": 2, "classBalance": True}})
    assert "| Trained | the last blocks |\n| Strategy | fedprox |" in card
    assert "| calibrated; they assume that all classes are equally common |" in card
    assert "| Probabilities | not calibrated |" in model_card(result, CONFIG)


def test_users_words_stay_words():
    card = model_card(result_of(("a|b", "<img>"), "Fine.\n# [x](y)"), CONFIG)
    assert r"| a\|b | 900 |" in card
    assert r"Fine. \# \[x\](y)" in card
    assert "<img>" not in card


def test_missing_scores_are_explained():
    result = result_of()
    per_class = result["scores"]["federated"]["perClass"]
    per_class["benign"] = dict.fromkeys(per_class["benign"])
    assert "| benign | withheld | withheld |" in model_card(result, CONFIG)
    card = model_card(result_of(scores={}, endedEarly="Two silos left."), CONFIG)
    assert "There are none" in card
    assert "| Ended early | Two silos left. |" in card
