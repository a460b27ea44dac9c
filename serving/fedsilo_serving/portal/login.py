"""Who is asking: the holder of a token, or whoever the identity proxy vouches for."""

import asyncio
import hmac
from http import HTTPStatus

from aiohttp import hdrs, web

from fedsilo.errors import FedsiloError
from fedsilo.identity.tool_key import read_secret
from fedsilo.spec.portal import Proxy
from fedsilo_serving.portal.refusals import Refusal
from fedsilo_serving.portal.tokens import Tokens, User, user_name

PROOF_HEADER = "X-Fedsilo-Proxy-Secret"
# Another site's page cannot set a header here, as no CORS preflight is ever granted.
OWN_PAGE_HEADER = "X-Requested-With"


class Login:
    def __init__(self, tokens: Tokens, proxy: Proxy | None) -> None:
        self._tokens = tokens
        self._proxy = proxy
        if proxy:
            read_secret(proxy.secret_file)

    async def user(self, request: web.Request) -> User:
        scheme, _, token = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")
        has_token = scheme.lower() == "bearer"
        if has_token and (user := await asyncio.to_thread(self._tokens.holder, token.strip())):
            return user
        if user := self._vouched_for(request):
            if request.method != hdrs.METH_GET and OWN_PAGE_HEADER not in request.headers:
                raise Refusal(HTTPStatus.FORBIDDEN, f"Send the header {OWN_PAGE_HEADER}.")
            return user
        problem = "That token is wrong, revoked or out of date." if has_token else "Sign in first."
        raise Refusal(HTTPStatus.UNAUTHORIZED, problem)

    def _vouched_for(self, request: web.Request) -> User | None:
        if self._proxy is None:
            return None
        # Read each time, so that it can be changed.
        secret = read_secret(self._proxy.secret_file).encode()
        proof = request.headers.get(PROOF_HEADER, "").encode(errors="replace")
        # Two names mean that the proxy added its own to one that the caller made up.
        names = request.headers.getall(self._proxy.user_header, [])
        if len(names) != 1 or not hmac.compare_digest(proof, secret):
            return None
        try:
            name = user_name(names[0])
        except FedsiloError:
            return None
        return User(name, name in map(str.lower, self._proxy.curators))
