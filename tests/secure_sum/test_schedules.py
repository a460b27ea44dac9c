import logging
import os

from secure_sum.schedules import World, use_cheap_cryptography

SCHEDULES = int(os.environ.get("FEDSILO_SCHEDULES", "2000"))


def test_every_schedule_ends_with_right_sums_and_one_set_for_each_step(monkeypatch, caplog):
    """The World checks each sum and each unlock as it happens."""
    use_cheap_cryptography(monkeypatch)
    caplog.set_level(logging.CRITICAL, "fedsilo_aggregator")
    retried = refused = dropped = 0
    for seed in range(SCHEDULES):
        world = World(seed).run()
        record = world.conductor.record
        assert world.conductor.has_ended, seed
        if not world.lies:
            assert (record.model_round, record.failure, record.ended_early) == (1, None, None), seed
        retried += record.attempt > 3
        refused += world.lies and world.refusals > 0
        dropped += any(len(names) < len(world.silos) for names in world.sets_opened.values())
    # The faults did bite.
    assert min(retried, refused, dropped) > SCHEDULES / 10
