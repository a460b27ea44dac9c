import random
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data.pictures import quick
from fedsilo.data.errors import DataError
from fedsilo.data.sample import Sample, Split
from fedsilo.data.split import deal_patients, group_by_site, split_patients


def cohort(label, patients, images=1, **fields):
    name = "-".join(map(str, [label, *fields.values()]))
    return [
        Sample(f"/{name}/{patient}/{image}", label, f"{name}-{patient}", **fields)
        for patient in range(patients)
        for image in range(images)
    ]


def split(samples, validation=0.1, test=0.3, seed=0):
    return split_patients(samples, validation_share=validation, test_share=test, seed=seed)


cohorts = st.lists(
    st.tuples(st.integers(0, 15), st.sampled_from(["a", "b", "c", None])), min_size=1, max_size=60
).map(
    lambda rows: [
        Sample(f"/{n:02}", label, f"P{patient}", site=f"S{patient % 3}")
        for n, (patient, label) in enumerate(rows)
    ]
)


@quick
@given(cohorts, st.floats(0, 0.4), st.floats(0, 0.59), st.integers(0, 9))
def test_a_split_keeps_patients_whole_and_training_complete(samples, validation, test, seed):
    result = split(samples, validation, test, seed)
    assert [replace(sample, split=None) for sample in result] == samples
    assert len({(s.patient, s.split) for s in result}) == len({s.patient for s in samples})
    training = [sample for sample in result if sample.split is Split.TRAIN]
    assert {s.label for s in training} - {None} == {s.label for s in samples} - {None}
    assert {s.site for s in training} == {s.site for s in samples}
    assert (
        split(random.Random(seed).sample(samples, len(samples)), validation, test, seed) == result
    )


@quick
@given(cohorts, st.integers(1, 5), st.integers(0, 9))
def test_dealing_keeps_patients_whole_and_every_silo_training(samples, silos, seed):
    samples = split(samples)
    if len({s.patient for s in samples if s.split is Split.TRAIN}) < silos:
        with pytest.raises(DataError, match=f"{silos} silos need a training patient each"):
            deal_patients(samples, silos, seed=seed)
        return
    dealt = deal_patients(samples, silos, seed=seed)
    assert Counter(sample for silo in dealt for sample in silo) == Counter(samples)
    assert sum(len({s.patient for s in silo}) for silo in dealt) == len(
        {s.patient for s in samples}
    )
    assert all(any(s.split is Split.TRAIN for s in silo) for silo in dealt)
    assert deal_patients(samples[::-1], silos, seed=seed) == dealt


def test_shares_are_met_for_each_class_at_each_site():
    samples = cohort("a", 100, 2, site="x") + cohort("b", 20, 3, site="x")
    samples += cohort("a", 10, 5, site="y")
    sizes = Counter((s.site, s.label) for s in samples)
    sides = Counter((s.site, s.label, s.split) for s in split(samples))
    for stratum, size in sizes.items():
        assert sides[*stratum, Split.TEST] == pytest.approx(0.3 * size)
        assert sides[*stratum, Split.VALIDATION] == pytest.approx(0.1 * size)
    assert split(samples, seed=1) != split(samples, seed=2)


def test_a_patient_with_many_images_is_held_out_as_often_as_one_with_few():
    sizes = (1, 2, 3, 7, 8, 12, 17, 20, 26, 65, 83)
    samples = [s for size in sizes for s in cohort("a", 1, size, magnification=size)]
    draws = [
        {s.patient for s in split(samples, 0, 0.3, seed) if s.split is Split.TEST}
        for seed in range(400)
    ]
    assert {len(draw) for draw in draws} == {3, 4}
    times = Counter(patient for draw in draws for patient in draw)
    assert [n / 400 for n in times.values()] == pytest.approx([0.3] * 11, abs=0.07)


def test_many_small_sites_still_meet_the_share():
    samples = [s for site in range(20) for label in "ab" for s in cohort(label, 1, site=str(site))]
    tested = Counter(s.label for s in split(samples, 0) if s.split is Split.TEST)
    assert tested == {"a": 6, "b": 6}


def test_a_rare_class_is_scored_if_it_can_spare_a_patient():
    result = split(cohort("common", 50) + cohort("rare", 3) + cohort(None, 9), 0, 0.1)
    tested = Counter(s.label for s in result if s.split is Split.TEST)
    assert tested == {"common": 5, "rare": 1}


def test_a_named_test_set_gets_no_more_patients():
    given = cohort("a", 2, split=Split.TEST)
    unmarked = replace(given[0], path="/unmarked", split=None)
    sides = Counter(s.split for s in split([*given, unmarked, *cohort("a", 37)]))
    assert sides == {Split.TEST: 3, Split.VALIDATION: 4, Split.TRAIN: 33}


def test_impossible_splits_are_refused():
    for validation, test in ((0.5, 0.5), (-0.1, 0.3), (0, float("nan"))):
        with pytest.raises(DataError, match="less than 1"):
            split(cohort("a", 9), validation, test)
    with pytest.raises(DataError, match="two sides"):
        split([Sample(f"/{side}", "a", "P", split=side) for side in Split])


def test_silos_are_alike_where_patients_allow():
    samples = split(cohort("a", 100, 2) + cohort("b", 50, 3), 0, 0.2)
    mixes = [
        Counter((s.label, s.split) for s in silo) for silo in deal_patients(samples, 5, seed=0)
    ]
    assert mixes[0].total() == 70
    assert all(mix == mixes[0] for mix in mixes)


def test_sites_must_be_given_and_hold_whole_patients():
    here, there = cohort("a", 2, site="here"), cohort("a", 1, site="there")
    assert group_by_site(there + here) == {"here": here, "there": there}
    with pytest.raises(DataError, match="under two sites, here and there"):
        group_by_site([*here, replace(there[0], patient=here[0].patient)])
    with pytest.raises(DataError, match="has no site"):
        group_by_site(cohort("a", 1))
