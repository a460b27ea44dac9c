import pytest

from fedsilo.spec.recipe import STRATEGIES
from fedsilo_agent.folder import DataFacts
from fedsilo_cli.statement import statement
from jobs import TINY, make_charter, make_signers, make_terms

SIGNERS = make_signers(3)
FACTS = DataFacts(silo=SIGNERS[0].name, images=5000, patients=20, version="")
HEAD = TINY | {"train": "head"}


def words_for(**job):
    said = statement(make_charter(SIGNERS, terms=make_terms(**job)), FACTS)
    return " ".join(f"{heading}: {text}" for heading, text in said.items())


PAPER = {"semi-supervised": {"semiSupervised": {"method": "paper"}}}


@pytest.mark.parametrize("name", STRATEGIES)
def test_every_built_in_strategy_says_what_it_sums(name):
    model = HEAD if name == "closed-form" else TINY
    words = words_for(strategy={"name": name} | PAPER.get(name, {}), model=model, rounds=1)
    assert f"by {name} for 1 round" in words
    assert "installed" not in words
    assert "adds no differential privacy" in words


@pytest.mark.parametrize(
    ("job", "said", "unsaid"),
    [
        ({}, "change to the model", "rests on about"),
        ({"model": HEAD, "rounds": None}, "that image's own", "epoch"),
        ({"strategy": {"closedFormStart": True}}, "in the first round, each class's", "noise"),
        ({"strategy": {"name": "fedsgd"}}, "rests on about 200 images", "change to the model"),
        ({"strategy": {"name": "semi-supervised"}}, "are nearly their own", "noise"),
        ({"strategy": {"name": "lab.median"}}, "whatever lab.median", "change to the model"),
        ({"model": TINY | {"startFrom": "a"}, "rounds": 0}, "nothing is trained", "loss"),
        ({"privacy": {"epsilon": 3}}, "temperature and threshold", "107 images"),
        ({"privacy": {"epsilon": 3}, "model": HEAD}, "mean features", "number of training"),
        ({"privacy": {"epsilon": 3, "unit": "image"}}, "hidden less well", "loss"),
    ],
)
def test_the_words_follow_the_job(job, said, unsaid):
    words = words_for(**job)
    assert said in words
    assert unsaid not in words
