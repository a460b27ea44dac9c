"""A hospital's keys and its calls to the hub, without an agent and its torch."""

import asyncio

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from cluster.installation import eventually
from fedsilo.cluster import kinds
from fedsilo.identity.authority import new_tls_key
from fedsilo.identity.credentials import Credentials
from fedsilo.identity.invitation import Invitation
from fedsilo.identity.pem import key_to_pem
from fedsilo.identity.request import make_request
from fedsilo.secure_sum.envelope import PROTOCOL_VERSION
from fedsilo.v1 import federation_pb2 as pb
from fedsilo.wire.clients import ENROLMENT_SERVICE, HUB_SERVICE
from fedsilo.wire.connection import Connection, persistently

HELLO = pb.Hello(protocol_version=PROTOCOL_VERSION)


class Hospital:
    def __init__(self, site, name):
        self.site, self.name = site, name
        self.signing_key = Ed25519PrivateKey.generate()

    def invitation(self, study="none"):
        """Creates the Silo, and reads its invitation as fedctl would."""
        self.site.add_silo(self.name, study, invitation={"id": "first"})
        secret = eventually(lambda: self.site.child(kinds.SECRET, kinds.SILO, self.name))
        eventually(lambda: self.site.silo(self.name).invitation)
        return Invitation.from_token(kinds.secret_files(secret)["invitation"].decode()).credentials

    async def certify(self, caller, key=None):
        key = key or new_tls_key()
        method = ENROLMENT_SERVICE.methods_by_name["Certify"]
        request = make_request(self.name, key, self.signing_key)
        hub = Connection(self.site.hub_address, lambda: caller)
        try:
            async with asyncio.timeout(60):
                answer = await persistently(lambda: hub.call(method, request))
        finally:
            await hub.close()
        return Credentials(caller.ca, answer.pem, key_to_pem(key))

    async def offers(self, credentials):
        """The offer stream. It raises if the hub refuses the certificate, then or later."""
        hub = Connection(self.site.hub_address, lambda: credentials)
        try:
            async for offers in hub.call(HUB_SERVICE.methods_by_name["WatchOffers"], HELLO):
                yield offers
        finally:
            await hub.close()

    async def jobs(self, credentials):
        stream = self.offers(credentials)
        offers = await anext(stream)
        await stream.aclose()
        return {job.name: job for job in offers.jobs}


def enrol(site, study, count):
    """Silos that are enrolled and offline."""

    async def one(name):
        hospital = Hospital(site, name)
        return hospital, await hospital.certify(await asyncio.to_thread(hospital.invitation, study))

    async def everyone():
        return await asyncio.gather(*(one(f"{study}-{number}") for number in range(count)))

    return asyncio.run(everyone())
