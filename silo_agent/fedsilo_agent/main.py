"""`fedsilo-agent SETTINGS`, also as each rank under torchrun."""

from fedsilo.program import run_program
from fedsilo.spec.settings import AgentSettings
from fedsilo_agent import launch, ranks
from fedsilo_agent.agent import serve


def main() -> None:
    if launch.is_follower():
        launch.join_ranks()
        ranks.follow()
    else:
        run_program("Run a hospital's silo agent.", AgentSettings, _serve)


async def _serve(settings: AgentSettings) -> None:
    launch.start_ranks(settings)
    ranks.lead()
    await serve(settings)
