"""The server's settings: flags over `KCENTER_*` variables over a TOML file."""

import contextlib
import importlib.util
import ipaddress
import re
import socket
import ssl
from itertools import permutations
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import psutil
from pydantic import AfterValidator, ByteSize, Field, FilePath, SecretStr, model_validator
from pydantic_settings import (
    BaseSettings,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    TomlConfigSettingsSource,
)

from kcenter_service.config.bindings import Binding
from kcenter_service.config.flags import Flag
from kcenter_service.config.limits import TOPIC_PATTERN
from kcenter_service.config.oauth import MskTokens, OAuthTokens, Tokens
from kcenter_service.config.stream import StreamSettings

_CGROUP_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"
_LOOPBACK = "127.0.0.0/8,::1,localhost"
_URL = r"^https?://[^\s,]+$"
_ORIGIN = re.compile(r"(https?)://([a-z0-9._-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?/?")
_TILE_URL = re.compile(r"(https?://[A-Za-z0-9.-]+(?::[0-9]{1,5})?)/\S+")
_USUAL_PORTS = {"http": ":80", "https": ":443"}

Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def revealed(secret: SecretStr | None) -> str | None:
    return None if secret is None else secret.get_secret_value()


def _checked_token(secret: SecretStr) -> SecretStr:
    token = secret.get_secret_value().strip()
    if len(token) < 16 or not (token.isascii() and token.isprintable()):
        raise ValueError("needs at least 16 ASCII characters; try `openssl rand -hex 32`")
    return SecretStr(token)


def _without_credentials(place: str) -> str:
    """Places appear in logs and errors."""
    authority, _, path = place.partition("://")[2].partition("/")
    if ":" in authority.rpartition("@")[0] or "?" in authority + path:
        raise ValueError("must hold no password or query; give credentials as variables")
    return place


def _protects_secrets(url: str) -> str:
    if not url.startswith("https://") and not is_loopback(urlsplit(url).hostname or ""):
        raise ValueError("is sent a secret, so it must begin with https://")
    return url


def _as_browsers_send(origins: str) -> str:
    """Origins are compared as text: in lower case, with no slash and no usual port."""
    spelt = []
    for origin in origins.lower().replace(",", " ").split():
        if not (parts := _ORIGIN.fullmatch(origin)):
            raise ValueError(
                "takes origins such as https://map.example.com, separated by commas: in ASCII, "
                "with no path and no wildcard"
            )
        scheme, host, port = parts.groups("")
        spelt.append(f"{scheme}://{host}{'' if port == _USUAL_PORTS[scheme] else port}")
    return ",".join(spelt)


def _tile_template(url: str) -> str:
    """Its origin goes into the page's content security policy, so it must be one plain host."""
    if not _TILE_URL.fullmatch(url) or set(re.findall(r"{(.*?)}", url)) != {"z", "x", "y"}:
        raise ValueError(
            "takes a URL such as https://tiles.example.com/{z}/{x}/{y}.png: with one host name or "
            "IPv4 address, no password, and no other placeholder, such as {s}"
        )
    return url


def _check_installed(extra: str, *modules: str) -> None:
    if not all(map(importlib.util.find_spec, modules)):
        raise ValueError(f"this needs the extra '{extra}': pip install '.[{extra}]'")


def _share_of_memory(share: float) -> ByteSize:
    limits = [psutil.virtual_memory().total]
    for file in _CGROUP_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(file).read_text()))
    return ByteSize(min(limits) * share)


Token = Annotated[SecretStr, AfterValidator(_checked_token)]
Place = Annotated[str, AfterValidator(_without_credentials)]


class Settings(BaseSettings):
    """How the server runs.

    Each field is a TOML key and a `KCENTER_*` variable. One that carries a `Flag` is also a flag of
    `kcenter serve`. Secrets carry none.
    """

    model_config = SettingsConfigDict(
        env_prefix="KCENTER_",
        env_nested_delimiter="_",
        env_nested_max_split=1,
        env_ignore_empty=True,
        extra="forbid",
        hide_input_in_errors=True,
    )

    host: Annotated[str, Flag("The address to listen on.")] = "127.0.0.1"
    port: Annotated[int, Flag("The port to listen on.")] = Field(8000, ge=0, le=65535)
    log_format: Annotated[Literal["text", "json"], Flag("How log lines are written.")] = "text"
    defaults: StreamSettings = StreamSettings()
    max_streams: int = Field(10_000, ge=1)
    max_stream_series: int = Field(200, ge=0)
    proof_share: float = Field(0.2, ge=0, le=1)  # of a core, for the bounds of watched streams
    memory_budget: Annotated[ByteSize, Flag("Such as 4GiB. Default: half of all.", "SIZE")] = Field(
        default_factory=lambda: _share_of_memory(0.5), ge=1 << 20
    )

    data_dir: Annotated[Path, Flag("Where data is stored.", "DIR")] = Path("kcenter-data")
    store: Annotated[
        Place | None, Flag("Keep checkpoints here instead, such as s3://BUCKET/PATH.", "DIR|URL")
    ] = None
    checkpoint_interval: float = Field(30, gt=0, allow_inf_nan=False)
    trim_log: bool | None = None  # unless it is set, on when there are bindings
    skip_lost_records: Annotated[
        bool, Flag("Go on even though the log has lost records that no checkpoint covers.")
    ] = False

    job_workers: int = Field(1, ge=1, le=256)
    job_timeout: float = Field(900, gt=0, allow_inf_nan=False)
    job_memory: ByteSize = Field(default_factory=lambda: _share_of_memory(0.25), ge=1 << 20)
    job_ttl: float = Field(86_400, gt=0, allow_inf_nan=False)

    token: Token | None = None
    read_token: Token | None = None
    allow_anonymous: Annotated[bool, Flag("Listen beyond loopback with no KCENTER_TOKEN.")] = False
    allowed_hosts: str | None = None
    allowed_origins: Annotated[
        str, AfterValidator(_as_browsers_send), Flag("Web pages from these may read.", "LIST")
    ] = ""
    tls_cert: FilePath | None = None
    tls_key: FilePath | None = None
    tls_ca: FilePath | None = None

    map_tiles: Annotated[
        Annotated[str, AfterValidator(_tile_template)] | None,
        Flag("Draw the page's maps on tiles from this URL, with {z}, {x} and {y}.", "URL"),
    ] = None
    map_attribution: Annotated[str | None, Flag("The credit for those tiles.", "TEXT")] = None

    kafka: Annotated[str | None, Flag("Use Kafka, at this address.", "HOST:PORT")] = None
    topic: Annotated[str, Flag("For the events.")] = Field("kcenter.events", pattern=TOPIC_PATTERN)
    partitions: Annotated[int, Flag("Of a topic that is created.")] = Field(4, ge=1, le=10_000)
    replication_factor: int | None = Field(None, ge=1)  # of a topic that is created
    kafka_tls: bool | None = None  # unless it is set, on with a user name or a certificate
    kafka_ca: FilePath | None = None
    kafka_cert: FilePath | None = None
    kafka_key: FilePath | None = None
    kafka_mechanism: Mechanism = "PLAIN"
    kafka_username: str | None = None  # with OAUTHBEARER, the client's id
    kafka_password: SecretStr | None = None
    kafka_oauth_url: Annotated[Place, AfterValidator(_protects_secrets)] | None = Field(
        None, pattern=_URL
    )
    kafka_oauth_scope: str | None = None
    kafka_oauth_extensions: dict[str, str] = {}
    kafka_aws_region: str | None = Field(None, pattern=r"^[a-z0-9-]+$")

    schema_registry: Place | None = Field(None, pattern=_URL)
    schema_registry_username: str | None = None
    schema_registry_password: SecretStr | None = None
    schema_registry_ca: FilePath | None = None
    schema_registry_cert: FilePath | None = None
    schema_registry_key: FilePath | None = None

    bindings: list[Binding] = []

    advertise: Annotated[Place | None, Flag("Where other replicas find this one.", "URL")] = Field(
        None, pattern=r"^https?://[^/]+$"
    )
    peers: Annotated[str, Flag("The networks or host names of other replicas.", "LIST")] = _LOOPBACK
    session_timeout: float = Field(10, ge=1, le=1_800)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for one, needed in (
            ("read_token", "token"),
            ("tls_key", "tls_cert"),
            ("map_attribution", "map_tiles"),
            ("kafka_key", "kafka_cert"),
            ("kafka_username", "kafka_password"),
            ("kafka_password", "kafka_username"),
            ("kafka_oauth_url", "kafka_username"),
            ("schema_registry_username", "schema_registry_password"),
            ("schema_registry_password", "schema_registry_username"),
            ("schema_registry_key", "schema_registry_cert"),
        ):
            if getattr(self, one) is not None and getattr(self, needed) is None:
                raise ValueError(f"{one} needs {needed} beside it")
        if self.token is not None and self.token == self.read_token:
            raise ValueError("token and read_token must differ")
        for mechanism, needed in (
            ("OAUTHBEARER", "kafka_oauth_url"),
            ("AWS_MSK_IAM", "kafka_aws_region"),
        ):
            if (self.kafka_mechanism == mechanism) != (getattr(self, needed) is not None):
                raise ValueError(f"kafka_mechanism = {mechanism} and {needed} go together")
        if self.kafka_aws_region is not None:
            _check_installed("msk", "aws_msk_iam_sasl_signer")
        if self.schema_registry is not None:
            _check_installed("registry", "confluent_kafka", "fastavro")
            if self.schema_registry_password is not None:
                try:
                    _protects_secrets(self.schema_registry)
                except ValueError as error:
                    raise ValueError(f"schema_registry {error}") from None
        return self

    @model_validator(mode="after")
    def _bindings_apart(self) -> Self:
        if self.defaults.placement == "sites":
            raise ValueError("defaults cannot have placement sites: giving a stream sites sets it")
        if self.defaults.slack and self.defaults.placement == "points":
            raise ValueError("defaults: slack needs placement anywhere")
        if self.defaults.publish and self.kafka is None:
            raise ValueError("defaults: publish writes to a Kafka topic, so it needs kafka")
        if self.bindings and self.kafka is None:
            raise ValueError("bindings need kafka")
        if len({binding.stream for binding in self.bindings}) < len(self.bindings):
            raise ValueError("two bindings name one stream")
        for one, other in permutations(self.bindings, 2):
            if one.claims(other.prefix or other.stream):
                raise ValueError(
                    f"{one.stream} takes every name that begins with {one.prefix}, "
                    f"so {other.stream} must begin otherwise"
                )
        own_topics = self.topic, f"{self.topic}.streams", f"{self.topic}.rejected"
        if any(binding.topic in own_topics for binding in self.bindings):
            raise ValueError("a binding names the service's own topic; `topic` must be another")
        return self

    @property
    def bindings_by_topic(self) -> list[list[Binding]]:
        topics = dict.fromkeys(binding.topic for binding in self.bindings)
        return [[b for b in self.bindings if b.topic == topic] for topic in topics]

    @property
    def trims_log(self) -> bool:
        """The embedded log always is."""
        chosen = bool(self.bindings) if self.trim_log is None else self.trim_log
        return chosen or self.kafka is None

    @property
    def on_loopback(self) -> bool:
        return is_loopback(self.host)

    @property
    def host_names(self) -> set[str] | None:
        """What a request may call this service, besides a loopback name. None allows anything."""
        if self.allowed_hosts is not None:
            return set(self.allowed_hosts.lower().replace(",", " ").split())
        return set() if self.on_loopback and self.token is None else None

    @property
    def origins(self) -> set[str]:
        """Those whose pages may read."""
        return set(filter(None, self.allowed_origins.split(",")))

    @property
    def map_origin(self) -> str | None:
        """Where the page may load images from, besides this service."""
        parts = _TILE_URL.fullmatch(self.map_tiles or "")
        return parts[1] if parts else None

    @property
    def allowed_peers(self) -> list[str]:
        return [pattern.strip() for pattern in self.peers.split(",")]

    def url(self, host: str, port: int) -> str:
        scheme = "http" if self.tls_cert is None else "https"
        return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"

    def own_url(self, port: int) -> str:
        """Where the other replicas find this one."""
        anywhere = self.host in ("", "0.0.0.0", "::")
        return self.advertise or self.url(socket.gethostname() if anywhere else self.host, port)

    def trust(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=self.tls_ca)

    def kafka_security(self) -> dict[str, Any]:
        """As aiokafka's options."""
        implied = self.kafka_username or self.kafka_ca or self.kafka_cert or self.kafka_aws_region
        tls = bool(implied) if self.kafka_tls is None else self.kafka_tls
        security: dict[str, Any] = {"security_protocol": "SSL" if tls else "PLAINTEXT"}
        if tls:
            security["ssl_context"] = context = ssl.create_default_context(cafile=self.kafka_ca)
            if self.kafka_cert is not None:
                context.load_cert_chain(self.kafka_cert, self.kafka_key)
        if sasl := self._sasl():
            security |= sasl | {"security_protocol": f"SASL_{security['security_protocol']}"}
        return security

    def _sasl(self) -> dict[str, Any]:
        user = self.kafka_username
        password = revealed(self.kafka_password) or ""
        tokens: Tokens
        if self.kafka_aws_region is not None:
            tokens = MskTokens(self.kafka_aws_region)
        elif user is None:
            return {}
        elif (url := self.kafka_oauth_url) is not None:
            scope = self.kafka_oauth_scope
            tokens = OAuthTokens(url, user, password, scope, self.kafka_oauth_extensions)
        else:
            return {
                "sasl_mechanism": self.kafka_mechanism,
                "sasl_plain_username": user,
                "sasl_plain_password": password,
            }
        return {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": tokens}

    @staticmethod
    def load(file: Path | None, flags: dict[str, Any]) -> Settings:
        class WithFile(Settings):
            """The same settings, which are also read from this TOML file."""

            @classmethod
            def settings_customise_sources(
                cls,
                settings_cls: type[BaseSettings],
                init_settings: PydanticBaseSettingsSource,
                env_settings: PydanticBaseSettingsSource,
                dotenv_settings: PydanticBaseSettingsSource,
                file_secret_settings: PydanticBaseSettingsSource,
            ) -> tuple[PydanticBaseSettingsSource, ...]:
                return init_settings, env_settings, TomlConfigSettingsSource(settings_cls, file)

        if file is not None:
            file.open().close()  # the source would pass over a file that is missing
        given = {name: flags.get(name) for name in Settings.model_fields}
        return WithFile(**{name: value for name, value in given.items() if value is not None})
