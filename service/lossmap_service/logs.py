"""One JSON object for each line of the log."""

import logging
from datetime import UTC, datetime
from typing import Any

import orjson

log = logging.getLogger("lossmap")


def event(message: str, error: BaseException | None = None, **fields: Any) -> None:
    """Log something that happened, with fields of its own and the traceback of any error."""
    log.log(logging.ERROR if error else logging.INFO, message, exc_info=error, extra={"fields": fields})


def warn(message: str, **fields: Any) -> None:
    """Log something that the operator should look into."""
    log.warning(message, extra={"fields": fields})


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info).encode(errors="replace").decode()
        return orjson.dumps(line).decode()


def log_to_stderr(level: str) -> None:
    """Send lossmap's log, and the warnings of its libraries, to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.captureWarnings(True)
    log.setLevel(level.upper())
