"""Bearer tokens for Kafka's OAUTHBEARER: from an OAuth 2 server, or signed for Amazon MSK."""

import asyncio
import ssl
import time
from urllib.parse import quote_plus

import httpx
import msgspec
from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError
lazy from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token

_TIMEOUT_S = 10
_USED_SHARE = 0.5  # of a token's life; a broker may end a connection when its token expires


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """Gives each new connection a token. A failure counts as one to connect, and is retried."""

    def __init__(self) -> None:
        self._token = ""
        self._renew_at = 0.0

    async def token(self) -> str:
        if (now := time.monotonic()) >= self._renew_at:
            self._token, lifetime_s = await asyncio.to_thread(self._fetch)
            self._renew_at = now + _USED_SHARE * lifetime_s
        return self._token

    def _fetch(self) -> tuple[str, float]:
        """A new token, and how many seconds it lasts."""
        raise NotImplementedError


class _Grant(msgspec.Struct):
    """A token server's answer."""

    access_token: str
    expires_in: float = 0


class OAuthTokens(Tokens):
    """Asks by the client credentials grant of RFC 6749."""

    def __init__(
        self, url: str, client: str, secret: str, scope: str | None, extensions: dict[str, str]
    ) -> None:
        super().__init__()
        self._url = url
        self._credentials = quote_plus(client), quote_plus(secret)
        self._form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        self._extensions = extensions

    def extensions(self) -> dict[str, str]:
        return self._extensions

    def _fetch(self) -> tuple[str, float]:
        try:
            response = httpx.post(
                self._url,
                data=self._form,
                auth=self._credentials,
                timeout=_TIMEOUT_S,
                verify=ssl.create_default_context(),
            )
            if not response.is_success:
                raise KafkaConnectionError(f"{self._url} gave no token: {response.status_code}")
            grant = msgspec.json.decode(response.content, type=_Grant, strict=False)
        except (httpx.HTTPError, msgspec.MsgspecError) as error:
            raise KafkaConnectionError(f"{self._url} gave no token: {error}") from None
        return grant.access_token, grant.expires_in


class MskTokens(Tokens):
    """Signs with the AWS credentials that the environment gives."""

    def __init__(self, region: str) -> None:
        super().__init__()
        self._region = region

    def _fetch(self) -> tuple[str, float]:
        try:
            token, _ = generate_auth_token(self._region)
        except Exception as error:  # each source of credentials has errors of its own
            raise KafkaConnectionError(f"cannot sign a token for MSK: {error}") from None
        return token, 0  # signing is cheap, and the credentials may expire before the token
