import json

import pytest
from typer.testing import CliRunner

from fedsilo.audit import AuditLog, verified_entries
from fedsilo.errors import FedsiloError
from fedsilo_cli.main import app


def events(log):
    return [entry["event"] for entry in verified_entries(log.path)]


def test_the_chain_goes_on_after_a_long_entry_whole_or_torn(tmp_path):
    log = AuditLog(tmp_path)
    log.path.write_bytes(b'{"half a first')
    log.record("long", why="é" * 100_000)
    with log.path.open("ab") as file:
        file.write(b'{"half": "' + b"x" * 300_000)
    log.record("next")
    assert events(log) == ["long", "next"]


def test_the_chain_goes_on_in_a_backup_that_has_been_through_windows(tmp_path):
    log = AuditLog(tmp_path)
    log.record("before")
    log.path.write_bytes(log.path.read_bytes().replace(b"\n", b"\r\n"))
    log.record("after")
    assert events(log) == ["before", "after"]


def test_a_strangers_log_cannot_crash_the_command_or_write_to_the_terminal(tmp_path):
    log = AuditLog(tmp_path)
    log.record("sent\x1b[2J")
    shown = CliRunner().invoke(app, ["agent", "audit", "--file", str(log.path)]).stdout
    assert "1 entries is whole" in shown and "\x1b" not in shown
    log.path.write_text(json.dumps({"previous": ""}) + "\n")
    with pytest.raises(FedsiloError, match="breaks at entry 1"):
        events(log)
