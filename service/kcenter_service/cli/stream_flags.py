"""A stream's settings, from the flags of `publish` and `replay`."""

import argparse
from typing import Any

from pydantic import ValidationError

from kcenter_service.cli.errors import CommandError
from kcenter_service.config.flags import given_flags
from kcenter_service.config.stream import StreamSettings, explain


def given_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    given = given_flags(StreamSettings, arguments)
    try:
        StreamSettings.model_validate(given)
    except ValidationError as error:
        raise CommandError(explain(error)) from None
    return given
