"""`fedsilo-agent SETTINGS`."""

from fedsilo.program import run_program
from fedsilo.spec.settings import AgentSettings
from fedsilo_agent.agent import serve


def main() -> None:
    run_program("Run a hospital's silo agent.", AgentSettings, serve)
