"""An invited hospital called `remote`, with a real agent that approves nothing by itself."""

from contextlib import contextmanager

from cluster.installation import BIN, Program, eventually, run


@contextmanager
def remote_agent(site, study, **datasets):
    (site.folder / "invitation").write_text(site.invite("remote", "--label", f"study={study}"))
    settings = {
        "state": str(site.folder / "agent" / "state"),
        "invitation": str(site.folder / "invitation"),
        "datasets": {name: {"path": str(path)} for name, path in datasets.items()},
    }
    agent = Program("agent", settings, site.folder / "agent")
    try:
        yield
    finally:
        agent.kill()


def approve(site, job):
    eventually(lambda: site.job(job).charter, 120)
    eventually(lambda: "remote (AwaitingApproval)" in site.job(job).message)
    settings, digest = site.folder / "agent" / "settings.yaml", site.job(job).charter[:16]
    run(BIN / "fedctl", "agent", "approve", digest, "--settings", settings)
