"""Settings, from `turnwatch.toml` and `TURNWATCH_*` variables. Variables take precedence."""

import os
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FilePath,
    HttpUrl,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
    TomlConfigSettingsSource,
)

from turnwatch_core.errors import InputError
from turnwatch_core.events import Channel
from turnwatch_core.notifications.targets import Targets

AccessRole = Literal["ingest", "viewer", "supervisor", "admin"]
BotId = Annotated[str, Field(min_length=1, max_length=256)]

MAX_SESSION_SECONDS = 7 * 86_400
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_MAX_WAIT_SECONDS: dict[Channel, float] = {"chat": 4 * 3600, "ivr": 600}


class Section(BaseModel):
    """A table of turnwatch.toml. A misspelt key is an error, not a silent default."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class Grant(Section):
    """What a token or a group may do, and to which bots."""

    role: AccessRole
    bots: tuple[BotId, ...] | None = Field(None, min_length=1, max_length=1000)  # None: all

    @model_validator(mode="after")
    def _check_admin_is_unlimited(self) -> Self:
        if self.role == "admin" and self.bots:
            raise ValueError("an admin cannot be limited to `bots`: use the role supervisor")
        return self


class Token(Grant):
    """A named API credential."""

    token: SecretStr = Field(min_length=16)


class Oidc(Section):
    """Sign-in through an OpenID Connect provider."""

    issuer: str
    client_id: str
    client_secret: SecretStr
    console_url: str  # as browsers reach it
    groups: dict[str, Grant] = Field(min_length=1)
    scopes: tuple[str, ...] = ("profile", "email")
    groups_claim: str = "groups"
    name_claim: str = "email"
    session_seconds: float = Field(12 * 3600, gt=0, le=MAX_SESSION_SECONDS)

    @field_validator("issuer", "console_url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        parts = urlsplit(url)
        schemes = ("http", "https") if parts.hostname in _LOOPBACK_HOSTS else ("https",)
        if parts.scheme not in schemes or not parts.hostname or parts.query or parts.fragment:
            raise ValueError("expected an https:// address without a query or fragment")
        return parts.geturl().rstrip("/")

    @field_validator("groups")
    @classmethod
    def _check_roles(cls, groups: dict[str, Grant]) -> dict[str, Grant]:
        if any(grant.role == "ingest" for grant in groups.values()):
            raise ValueError("the role ingest is only for tokens")
        return groups


class Cluster(Section):
    """How the cluster runtime uses Kafka. The brokers themselves are the setting `kafka`."""

    prefix: str = Field("turnwatch", pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$")

    # These four take effect when the topics are created.
    partitions: int = Field(6, ge=1, le=1024)
    input_partitions: int = Field(1, ge=1, le=1024)  # one keeps unkeyed events in order
    retention_hours: int = Field(72, ge=1)
    input_retention_hours: int = Field(6, ge=1)  # the input topic alone holds unmasked text

    tls: bool | None = None  # None: on with SASL or any of the files below
    ca_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None

    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    sasl_username: str | None = None
    sasl_password: SecretStr | None = None
    sasl_token_command: list[str] = []  # prints a token for OAUTHBEARER, instead of a password

    @property
    def uses_tls(self) -> bool:
        if self.tls is None:
            has_login = self.sasl_username or self.sasl_token_command
            return bool(has_login or self.ca_file or self.cert_file)
        return self.tls

    @model_validator(mode="after")
    def _check_paired_fields(self) -> Self:
        if bool(self.sasl_username) != bool(self.sasl_password):
            raise ValueError("give both sasl_username and sasl_password, or neither")
        if self.sasl_username and self.sasl_token_command:
            raise ValueError("give sasl_username or sasl_token_command, not both")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        return self


class RasaServer(Section):
    url: HttpUrl | None = None  # without it, no handoff is sent
    token: SecretStr | None = None
    handoff_intent: str = "turnwatch_handoff"
    require_output_channel: bool = True  # false if the transfer action needs to send no reply


class Rasa(RasaServer):
    """One server at the top level, or several under `assistants`, by their `assistant_id`."""

    bot_id: str | None = Field(None, min_length=1, max_length=256)
    topic: str | None = None  # of Rasa's Kafka event broker
    assistants: dict[str, RasaServer] = {}

    def get_bot_id(self, assistant_id: str | None = None) -> str:
        """The top-level server has one name, so that its handoffs find its `url`."""
        is_top_level = (self.bot_id or self.url) and assistant_id not in self.assistants
        return assistant_id if assistant_id and not is_top_level else self.bot_id or "rasa"


class Chatwoot(Section):
    account_id: int = Field(ge=0)
    webhook_secret: SecretStr = Field(min_length=16)
    bot_user_ids: list[int] = []  # people's accounts that a bot posts under
    url: HttpUrl | None = None  # without it, no handoff is sent
    api_token: SecretStr | None = None
    team_id: int | None = None  # takes the handoffs that go to no particular agent

    @model_validator(mode="after")
    def _check_handoff_fields(self) -> Self:
        if bool(self.url) != bool(self.api_token):
            raise ValueError("handing off needs both `url` and `api_token`")
        return self


class Twilio(Section):
    auth_token: SecretStr | None = None  # with it, Twilio's signature must be forwarded too
    shared_keys: list[SecretStr] = []  # secrets that sign instead of `auth_token`


class Retell(Section):
    api_key: SecretStr = Field(min_length=16)  # the one that signs webhooks


class Connectors(Section):
    """The bot platforms that Turnwatch reads from, and hands off through."""

    rasa: Rasa = Rasa()
    chatwoot: Chatwoot | None = None
    twilio: Twilio = Twilio()
    retell: Retell | None = None


class Judge(Section):
    """An LLM that labels closed dialogs, behind an OpenAI-compatible endpoint."""

    url: HttpUrl  # such as https://api.openai.com/v1
    model: str
    api_key: SecretStr | None = None
    daily_requests: int = Field(200, ge=0)
    timeout_seconds: float = Field(120, gt=0)
    parameters: dict[str, Any] = {}  # added to each request's body, such as `temperature`


class Learning(Section):
    """Drift alerts and online learning."""

    recalibrate: bool = True
    # One burst of labels, such as a replayed file, must not change the scores by itself.
    warmup_seconds: float = Field(3600, ge=0)
    # The share of live-mode dialogs that the policy leaves with the bot, to learn from.
    holdout: float = Field(0, ge=0, le=0.5)
    accept_drift_after_days: float = Field(7, gt=0)


class Policy(Section):
    mode: Literal["shadow", "live"] = "shadow"
    risk_threshold: float | None = Field(None, ge=0, le=1)  # None: the model's own
    nps_below: float | None = Field(None, ge=0, le=10)
    on_request: bool = True
    on_urgent: bool = True
    cooldown_seconds: float = Field(30, ge=0)
    reroute_humans: bool = False
    reports_pickup: bool = False  # the platform sends agents' turns, or `assignment` events
    team: str | None = Field(None, min_length=1, max_length=256)  # the platform picks its agent


class Policies(Policy):
    """The default policy, with overrides. A queue's settings override a bot's."""

    bots: dict[str, Policy] = {}
    queues: dict[str, Policy] = {}

    def resolve(self, bot_id: str | None, queue: str | None) -> Policy:
        policy: Policy = self
        for override in (self.bots.get(bot_id or ""), self.queues.get(queue or "")):
            if override:
                policy = policy.model_copy(update=override.model_dump(exclude_unset=True))
        return policy

    def rename_overrides(self, rename: Callable[[str], str]) -> "Policies":
        bots = {rename(name): policy for name, policy in self.bots.items()}
        queues = {rename(name): policy for name, policy in self.queues.items()}
        return self.model_copy(update={"bots": bots, "queues": queues})


class Routing(Section):
    lease_seconds: float = Field(600, gt=0)
    stale_seconds: float = Field(120, gt=0)
    pickup_seconds: float = Field(120, gt=0)
    max_wait_seconds: dict[Channel, Annotated[float, Field(gt=0)]] = _MAX_WAIT_SECONDS
    storm_per_minute: int = Field(50, gt=0)

    @field_validator("max_wait_seconds", mode="before")
    @classmethod
    def _fill_channels(cls, value: object) -> object:
        """One number sets every channel, and a table only those that it names."""
        if isinstance(value, dict):
            return _MAX_WAIT_SECONDS | value
        return dict.fromkeys(_MAX_WAIT_SECONDS, value)


class Masking(Section):
    """Changes to what is masked. Secrets are not among the kinds that can be kept."""

    keep: frozenset[Literal["name", "address", "birth_date", "email", "phone"]] = frozenset()
    patterns: tuple[re.Pattern[str], ...] = ()


class Webhook(Section):
    url: HttpUrl
    secret: SecretStr
    events: list[Literal["handoff", "alert"]] = ["handoff", "alert"]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="TURNWATCH_", env_nested_delimiter="__", env_ignore_empty=True
    )

    host: str = "127.0.0.1"
    port: int = Field(8400, ge=0, le=65_535)
    data_dir: Path = Path("turnwatch-data")
    model: Path | None = None
    infer: str | None = Field(None, pattern=r"^.+:\d{1,5}$")  # host:port of `turnwatch infer`

    api_token: SecretStr | None = None
    tokens: dict[str, Token] = {}
    oidc: Oidc | None = None
    hash_key: SecretStr | None = None

    clickhouse: SecretStr | None = None
    embedded_clickhouse_port: int = Field(0, ge=0, le=65_535)  # 0: any free one
    retention_days: int = Field(90, ge=1, le=3650)
    kafka: str | None = None
    cluster: Cluster = Cluster()

    idle_seconds: float = Field(900, gt=0, le=86_400)
    remember_seconds: float = Field(3600, gt=0)
    max_open_dialogs: int | None = Field(None, gt=0)  # None: as many as fit into memory
    route_deadline_seconds: float = Field(1.0, gt=0)

    policy: Policies = Policies()
    routing: Routing = Routing()
    webhooks: dict[str, Webhook] = {}
    notifications: Targets = {}
    connectors: Connectors = Connectors()
    learning: Learning = Learning()
    judge: Judge | None = None
    masking: Masking = Masking()

    def get_api_url(self, port: int | None = None) -> str:
        """The URL at which this machine reaches the API."""
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{port or self.port}"

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return (
            init_settings,
            env_settings,
            TomlConfigSettingsSource(settings_cls, _get_settings_path()),
        )


def load_settings(**options: Any) -> Settings:
    """Command-line `options` override the other sources, unless they are None."""
    try:
        return Settings(**{name: value for name, value in options.items() if value is not None})
    except (tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"{_get_settings_path()}: {error}") from None
    except SettingsError as error:
        raise InputError(str(error)) from None
    except ValidationError as error:
        raise InputError(f"setting {describe_errors(error)}") from None


def describe_errors(error: ValidationError) -> str:
    """It names each key, and quotes no value."""
    return "; ".join(
        f"`{'.'.join(map(str, detail['loc']))}`: {detail['msg']}" for detail in error.errors()
    )


def _get_settings_path() -> Path:
    configured_path = os.environ.get("TURNWATCH_CONFIG")
    if configured_path and not Path(configured_path).is_file():
        raise InputError(f"TURNWATCH_CONFIG names {configured_path}, which is not a file")
    return Path(configured_path or "turnwatch.toml")
