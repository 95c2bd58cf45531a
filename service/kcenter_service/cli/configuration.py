"""Settings from the command line, with errors that a person can act on."""

import argparse
import tomllib

from pydantic import ValidationError
from pydantic_settings import SettingsError

from kcenter_service.cli.errors import CommandError
from kcenter_service.events.settings import explain
from kcenter_service.settings import Settings


def load_settings(arguments: argparse.Namespace) -> Settings:
    file = getattr(arguments, "config", None)
    try:
        return Settings.load(file, vars(arguments))
    except ValidationError as error:
        raise CommandError(f"bad settings: {explain(error)}") from None
    except SettingsError as error:
        raise CommandError(f"bad settings: {error}") from None
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise CommandError(f"cannot read {file} as TOML: {error}") from None
