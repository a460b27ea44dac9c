"""The hub and the aggregator, each in a fresh process without torch, as in their pods."""

import fedsilo_aggregator.main
import fedsilo_hub.server
from fedsilo.identity.authority import Authority
from fedsilo.program import run_until_stopped
from fedsilo.secure_sum.plan import Kind
from fedsilo.secure_sum.tally import Tally
from fedsilo_aggregator.conductor import Conductor
from fedsilo_aggregator.spool import Spool
from fedsilo_hub.directory import FixedDirectory
from side_by_side.with_fedsilo import count_as_encryption


def aggregator(case, settings, pipe):
    finish_step = Conductor._finish_step

    def marking(self, *arguments):
        if self.step.kind in (Kind.CENSUS, Kind.ROUND):
            case.mark_round()
        return finish_step(self, *arguments)

    Conductor._finish_step = marking
    count_as_encryption(case, Spool, "add", "digest")
    count_as_encryption(case, Tally, "post")
    run_until_stopped(fedsilo_aggregator.main.serve(settings, pipe.send))


def hub(listen, credentials, route, ca, lifetime, pipe):
    directory = FixedDirectory(route, Authority.from_pem(*ca), lifetime)
    run_until_stopped(fedsilo_hub.server.serve(listen, credentials, directory, pipe.send))
