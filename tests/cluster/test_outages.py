"""Upgrades, an operator that is down, lost Secrets, short certificates and silent watches."""

import asyncio
import json
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import grpc
import pytest

from cluster.hospital import enrol
from cluster.installation import Installation, eventually, run
from fedsilo.cluster import kinds
from fedsilo.identity.principal import Principal


@pytest.fixture
def own(crds, tmp_path):
    with Installation(tmp_path, resyncSeconds=1) as site:
        yield site


def secret(site, name):
    return kinds.secret_files(site.api.find(kinds.SECRET, name) or {})


def test_the_ca_outlives_everything_and_is_never_replaced_in_silence(own, tmp_path):
    own.start_operator()
    own.start_hub()
    ((hospital, credentials),) = enrol(own, "loyal", 1)
    authority = secret(own, "fedsilo-ca")
    backup = tmp_path / "fedsilo-ca.yaml"
    backup.write_text(own.kubectl("get", "secret", "fedsilo-ca", "-o", "yaml").stdout)
    own.kubectl("delete", "secret", "fedsilo-ca")
    assert eventually(lambda: secret(own, "fedsilo-ca")) == authority

    for program in (own.operator, own.hub):
        program.kill()
    own.helm("uninstall")
    assert own.api.find(kinds.CLAIM, "fedsilo-models")
    own.install("hub.otherHosts={hub.example.org}")
    own.start_operator()
    own.start_hub()
    assert secret(own, "fedsilo-ca") == authority
    assert b"hub.example.org" in secret(own, "fedsilo-hub-tls")["hosts"]
    renewed = asyncio.run(hospital.certify(credentials))
    assert renewed.ca == authority["ca.crt"]

    own.operator.process.terminate()
    assert own.operator.process.wait(30) == 0
    own.kubectl("delete", "secret", "fedsilo-ca")
    own.start_operator(wait=False)
    assert own.operator.process.wait(60) == 1
    assert "trust only that CA: loyal-0" in own.operator.log
    assert not secret(own, "fedsilo-ca")

    own.kubectl("create", "-f", str(backup))
    own.start_operator()
    assert asyncio.run(hospital.certify(renewed)).ca == authority["ca.crt"]
    own.operator.kill()
    own.kubectl("delete", "secret", "fedsilo-ca")

    own.fedctl("silo", "revoke", "loyal-0")
    assert "not finished revoking" in own.fedctl("silo", "invite", "loyal-0", check=False).stderr
    own.start_operator()
    assert secret(own, "fedsilo-ca")["ca.crt"] != authority["ca.crt"]


def test_certificates_renew_and_a_job_is_cleared_away_with_the_operator_down(crds, tmp_path):
    with Installation(tmp_path) as site:
        site.start_operator()
        site.start_hub()
        enrol(site, "trio", 3)
        site.operator.kill()
        site.overrides["certificateSeconds"] = 2
        site.kubectl("delete", "secret", "fedsilo-hub-tls")
        site.start_operator()
        site.add_job("orphan", "trio")
        eventually(lambda: site.job("orphan").aggregator)
        job = site.api.find(kinds.JOB, "orphan")
        for name in ("fedsilo-hub-tls", kinds.child_name(job)):
            first = Principal.of(secret(site, name)["tls.crt"]).expires
            eventually(lambda n=name, f=first: Principal.of(secret(site, n)["tls.crt"]).expires > f)

        site.operator.kill()
        site.kubectl("delete", "fedjob", "orphan", "--timeout=30s")
        made = ("get", "deploy,pod,svc,secret,cm,pvc", "-oname", "-l", kinds.owned_by(job))
        assert eventually(lambda: not site.kubectl(*made).stdout, 120)


@contextmanager
def forgetful_nat(host, port):
    """Yields its port, and a function after which the open connections carry nothing more."""
    dropped = [threading.Event()]

    class Pipe(socketserver.BaseRequestHandler):
        def handle(self):
            is_dropped = dropped[-1].is_set
            with socket.create_connection((host, port)) as server, suppress(OSError):
                other = {self.request: server, server: self.request}
                while not is_dropped():
                    for source in select.select(other, [], [])[0]:
                        if not (data := source.recv(1 << 16)) and not is_dropped():
                            return
                        if not is_dropped():
                            other[source].sendall(data)
                while self.request.recv(1 << 16):
                    pass

    def drop():
        dropped.append(threading.Event())
        dropped[-2].set()

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Pipe) as nat:
        nat.daemon_threads = True
        threading.Thread(target=nat.serve_forever, daemon=True).start()
        try:
            yield nat.server_address[1], drop
        finally:
            nat.shutdown()


async def test_revocations_and_new_jobs_get_through_after_the_watches_go_silent(own):
    config = json.loads(run("kubectl", "config", "view", "--minify", "-ojson").stdout)
    server = urlsplit(config["clusters"][0]["cluster"]["server"])
    if server.hostname != "127.0.0.1":
        pytest.skip("The API server's certificate must be good for 127.0.0.1.")
    with forgetful_nat(server.hostname, server.port) as (port, drop):
        own.api_server = f"https://127.0.0.1:{port}"
        own.start_operator()
        own.start_hub()
        ((hospital, credentials),) = await asyncio.to_thread(enrol, own, "lone", 1)
        stream = hospital.offers(credentials)
        await anext(stream)
        drop()
        own.api.delete(kinds.SILO, own.api.find(kinds.SILO, "lone-0"))
        own.add_job("unseen", "lone")
        with pytest.raises(grpc.aio.AioRpcError, match="removed"):
            async with asyncio.timeout(60):
                await anext(stream)
        own.until(own.job, "unseen", reason="TooFewSilos")
