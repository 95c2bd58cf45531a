"""`kcenter serve`."""

import argparse
import asyncio
import gc
import signal
import sys

from kcenter_service.cli.configuration import load_settings, usable_settings
from kcenter_service.cli.errors import CommandError
from kcenter_service.cli.logs import set_up_logging
from kcenter_service.config.server import Settings
from kcenter_service.log.base import LogBroken, LogUnavailable
from kcenter_service.server import Server, listen


def bind(settings: Settings) -> Server:
    if not (settings.on_loopback or settings.token or settings.allow_anonymous):
        raise CommandError(
            f"on {settings.host}, others could read and change every stream. Set KCENTER_TOKEN, "
            "or pass --allow-anonymous if the network is trusted"
        )
    set_up_logging(settings.log_format)
    try:
        listener = listen(settings)
    except OSError as error:
        address = f"{settings.host}:{settings.port}"
        raise CommandError(f"cannot listen on {address} ({error}); try another --port") from None
    with usable_settings():
        return Server(settings, listener)


def run_until_signalled(server: Server) -> None:
    def stop(number: int, _: object) -> None:
        server.stop()
        signal.signal(number, signal.SIG_DFL)  # a second signal ends the process at once

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    sys.setswitchinterval(0.001)  # the default lets the writer thread keep a query waiting for 5 ms
    gc.freeze()
    try:
        asyncio.run(server.run())
    except (LogBroken, LogUnavailable) as error:
        raise CommandError(str(error)) from None


def run(arguments: argparse.Namespace) -> None:
    run_until_signalled(bind(load_settings(arguments)))
