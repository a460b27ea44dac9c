import asyncio
import ssl
from datetime import timedelta

from fedsilo.identity.authority import Authority
from fedsilo.identity.principal import Role
from fedsilo.wire.server import serving


async def test_many_handshakes_at_once_and_then_a_renewed_certificate(tmp_path):
    authority, day = Authority.create(), timedelta(days=1)
    authority.issue(Role.COORDINATOR, "fedctl", day).write(tmp_path)
    context = ssl.create_default_context(cafile=tmp_path / "ca.crt")
    context.load_cert_chain(tmp_path / "tls.crt", tmp_path / "tls.key")
    context.set_alpn_protocols(["h2"])

    async def shown(port):
        _, writer = await asyncio.open_connection("127.0.0.1", port, ssl=context)
        certificate = writer.get_extra_info("ssl_object").getpeercert(binary_form=True)
        writer.transport.abort()
        return certificate

    issued = [authority.issue(Role.HUB, "hub", day, ["127.0.0.1"])]
    async with serving("127.0.0.1:0", lambda: issued[-1], []) as port:
        for _ in range(2):
            expected = ssl.PEM_cert_to_DER_cert(issued[-1].certificate.decode())
            assert await shown(port) == expected
            assert set(await asyncio.gather(*(shown(port) for _ in range(50)))) == {expected}
            issued.append(authority.issue(Role.HUB, "hub", day, ["127.0.0.1"]))
