"""Logs on standard error: JSON for collectors, lines for a terminal."""

import logging
import sys

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from kueue_exporter.base.log_queue import QueuedLog
from kueue_exporter.base.text import printable, shorten

_MAX_VALUE_LENGTH = 2000


def _as_plain_text(_logger: WrappedLogger, _method: str, event: EventDict) -> EventDict:
    return {
        key: shorten(printable(value), _MAX_VALUE_LENGTH)
        if isinstance(value, str) and key != "exception"
        else value
        for key, value in event.items()
    }


def configure_logs(level: str = "info", form: str = "auto", queued: bool = False) -> None:
    """`queued` drops lines rather than wait for standard error."""
    on_terminal = sys.stderr.isatty()
    renderer: Processor = structlog.processors.JSONRenderer()
    if form == "text" or (form == "auto" and on_terminal):
        renderer = structlog.dev.ConsoleRenderer(colors=on_terminal)
    handler = QueuedLog() if queued else logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[
                structlog.stdlib.add_log_level,
                structlog.processors.TimeStamper(fmt="iso"),
                # A plain traceback: the richer ones print local variables, which can hold credentials.
                structlog.processors.format_exc_info,
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                _as_plain_text,
                renderer,
            ]
        )
    )
    threshold = logging.getLevelNamesMapping()[level.upper()]
    logging.basicConfig(handlers=[handler], level=max(threshold, logging.WARNING), force=True)
    logging.getLogger("kueue_exporter").setLevel(threshold)


def get_logger(name: str) -> structlog.stdlib.BoundLogger:
    """Goes through `logging`, so that a program that imports us decides what is shown."""
    logger: structlog.stdlib.BoundLogger = structlog.wrap_logger(
        logging.getLogger(name),
        wrapper_class=structlog.stdlib.BoundLogger,
        processors=[structlog.stdlib.filter_by_level, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
    )
    return logger
