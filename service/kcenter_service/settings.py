"""The server's settings: flags over `KCENTER_*` variables over a TOML file."""

from pathlib import Path
from typing import Any

from pydantic import Field
from pydantic_settings import (
    BaseSettings,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    TomlConfigSettingsSource,
)

from kcenter_service.events.settings import StreamSettings


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="KCENTER_",
        env_nested_delimiter="_",
        env_nested_max_split=1,
        env_ignore_empty=True,
        extra="forbid",
    )

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    data_dir: Path = Path("kcenter-data")
    kafka: str | None = None
    topic: str = Field("kcenter.events", pattern=r"^[A-Za-z0-9._-]{1,240}$")
    partitions: int = Field(4, ge=1, le=10_000)
    skip_lost_records: bool = False
    defaults: StreamSettings = StreamSettings()

    @staticmethod
    def load(file: Path | None, flags: dict[str, Any]) -> "Settings":
        class WithFile(Settings):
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
