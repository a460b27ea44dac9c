"""Cuts, silence, proxies and certificates, and what the doctor says about each."""

import json
import socket
import ssl
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from fedsilo.identity.authority import Authority
from fedsilo.identity.principal import Role
from fedsilo_agent import doctor_network
from fedsilo_agent.identity import Identity
from fedsilo_cli.main import app
from live.link import Link

# Only the test's own proxy ever sees this name, and it leads every tunnel to loopback.
PUBLIC_NAME = "hub.fedsilo.test"


def doctor(live, name):
    ran = CliRunner().invoke(
        app, ["agent", "doctor", "--settings", live.settings_file(name), "-o", "json"]
    )
    findings = json.loads(ran.stdout)
    assert ran.exit_code == (not all(finding["ok"] for finding in findings))
    return findings


def failure(live, name):
    (failed,) = [finding for finding in doctor(live, name) if not finding["ok"]]
    return f"{failed['check']}: {failed['found']}. {failed['fix']}"


@pytest.fixture
def enrolled(federation, monkeypatch):
    for variable in ("grpc_proxy", "https_proxy", "http_proxy", "no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(variable, raising=False)
    live = federation().start_coordinator()
    live.start("silo-1")
    live.wait(lambda: "This is silo-1" in live.log("silo-1"))
    return live


def test_an_upload_that_is_cut_resumes_at_its_offset(federation):
    model = {"name": "mobilenetv2_100", "train": "all", "imageSize": 32, "weights": "random"}
    live = federation(3, job={"rounds": 1, "model": model}, absence=60).start_coordinator()
    link = live.links["silo-1"]
    link.cut_after = 8_000_000
    for name in live.names:
        live.start(name)
    (done,) = live.finish()["rounds"]
    assert link.cut_after is None
    assert (done["attempts"], done["contributors"]) == (1, live.names)
    # From the start again would have been 8 MB more for this silo.
    upload = max(entry.get("bytes", 0) for entry in live.audit("silo-1", "sent"))
    assert 3 * (done["bytesUpPerSilo"] - upload) < 2_000_000
    live.assert_sound()


def test_a_connection_that_a_nat_forgot_is_replaced_and_idle_ones_stay(federation):
    live = federation(absence=90)
    gate = live.hold("silo-1", 2)
    live.start_all().wait_at(gate)
    live.links["silo-1"].silence()
    gate.touch()
    rounds = live.finish()["rounds"]
    assert [(done["attempts"], done["contributors"]) for done in rounds] == [(1, live.names)] * 3
    assert "No contact" in live.log("silo-1")
    # The others were idle through several pings.
    assert "No contact" not in live.log("silo-2")
    live.assert_sound()


def test_a_silo_whose_vpn_is_down_for_rounds_catches_up(federation):
    live = federation(job={"rounds": 5})
    first, later = live.hold("silo-2", 2), live.hold("silo-1", 4)
    live.start_all().wait_at(first)
    live.links["silo-2"].is_down = True
    live.links["silo-2"].cut()
    live.wait_at(later)
    live.links["silo-2"].is_down = False
    live.wait(lambda: "finished round 3" in live.log("silo-2"))
    later.touch()
    rounds = live.finish()["rounds"]
    assert ["silo-2" in done["contributors"] for done in rounds] == [
        True,
        False,
        False,
        False,
        True,
    ]
    assert {e["to"] for e in live.audit("silo-1", "sent") if "checkpoint" in e["what"]} == {
        "silo-2"
    }
    live.assert_sound()


def test_a_silo_that_is_away_for_the_last_steps_still_keeps_the_final_model(federation):
    live = federation(job={"rounds": 1})
    live.farewell = 120
    live.start_coordinator().configure("silo-2", keep_model=True)
    live.hooks["silo-2"].append(("at_posting", "sealing_key", 3))
    for name in live.names:
        live.start(name)
    live.wait(lambda: live.progress and "keeping the final model" in live.progress.message)
    live.start("silo-2")
    assert live.finish()["modelDigest"] == live.kept_model_digest("silo-2")


def test_certificates_that_expire_in_mid_job_are_renewed(federation):
    live = federation(3, lifetime=timedelta(seconds=12), absence=60)
    gate = live.hold("silo-1", 2)
    live.start_all().wait_at(gate)
    first = Identity(live.settings["silo-1"]).credentials()
    live.wait(lambda: datetime.now(UTC) > first.principal.expires + timedelta(seconds=2.5))
    gate.touch()
    assert [done["contributors"] for done in live.finish()["rounds"]] == [live.names] * 3
    assert Identity(live.settings["silo-1"]).credentials().key != first.key


def test_a_revoked_silo_is_thrown_off_its_open_streams(federation):
    live = federation()
    live.hooks["hub"].append(("revoke_when", revoked := live.folder / "revoked", "silo-1"))
    gate = live.hold("silo-1", 2)
    live.start_all().wait_at(gate)
    revoked.touch()
    assert "silo-1" not in live.finish()["rounds"][1]["contributors"]
    assert "PERMISSION_DENIED: silo-1 is revoked" in live.log("silo-1")
    assert failure(live, "silo-1").startswith("hub: silo-1 is revoked")


def test_a_connect_proxy_and_a_public_name_work(enrolled, monkeypatch):
    live, proxy = enrolled, Link(enrolled.ports["hub"], tunnel=True)
    hub = live.federation.authority.issue(Role.HUB, "hub", timedelta(1), [PUBLIC_NAME, "127.0.0.1"])
    hub.write(live.workspace.credentials(Role.HUB))
    variables = {"https_proxy": f"http://127.0.0.1:{proxy.port}", "no_proxy": ""}
    live.hooks["silo-2"].append(("environment", variables))
    live.configure("silo-2", hub=f"{PUBLIC_NAME}:443")
    for name in live.names[1:]:
        live.start(name)
    assert live.finish()["rounds"][-1]["contributors"] == live.names
    assert set(proxy.tunnels) == {f"{PUBLIC_NAME}:443"}

    monkeypatch.setenv("https_proxy", variables["https_proxy"])
    findings = doctor(live, "silo-2")
    assert all(finding["ok"] for finding in findings)
    checks = {
        "dns",
        "proxy",
        "tls",
        "clock",
        "certificate",
        "hub",
        "identity",
        "data",
        "weights",
        "disk",
        "gpu",
    }
    assert {finding["check"] for finding in findings} == checks
    (shown,) = [finding["found"] for finding in findings if finding["check"] == "identity"]
    assert shown == f"fingerprint {live.progress.silos[1].fingerprint}"
    live.configure("silo-2", hub=f"other.{PUBLIC_NAME}:443")
    assert f"is for {PUBLIC_NAME}, 127.0.0.1, not other." in failure(live, "silo-2")
    proxy.close()
    assert "Allow CONNECT" in failure(live, "silo-2")


def test_the_doctor_names_the_issuer_of_a_proxy_that_inspects_tls(enrolled, tmp_path, monkeypatch):
    from fedsilo.identity import authority

    name = authority._name
    monkeypatch.setattr(authority, "_name", lambda _: name("Example Inspection CA"))
    Authority.create().issue(Role.HUB, "hub", timedelta(1), ["127.0.0.1"]).write(tmp_path / "mitm")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "mitm/tls.crt", tmp_path / "mitm/tls.key")
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def inspect():
            with (
                suppress(OSError),
                context.wrap_socket(listener.accept()[0], server_side=True) as tls,
            ):
                tls.recv(1)

        threading.Thread(target=inspect, daemon=True).start()
        enrolled.configure("silo-1", hub=f"127.0.0.1:{listener.getsockname()[1]}")
        said = failure(enrolled, "silo-1")
    assert "CN=Example Inspection CA" in said
    assert "Exempt 127.0.0.1 from TLS inspection" in said


@pytest.mark.parametrize(("days", "words"), [(-2, "clock: it is"), (400, "certificate expired")])
def test_the_doctor_explains_a_wrong_clock(enrolled, monkeypatch, days, words):
    class Wrong(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + timedelta(days)

    monkeypatch.setattr(doctor_network, "datetime", Wrong)
    said = failure(enrolled, "silo-1")
    assert words in said
    assert "clock" in said
