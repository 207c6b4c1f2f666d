"""The settings of a server, beyond those that bind every computation."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import platformdirs
import psutil
from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import NoDecode

from lossmap.settings import Settings


def _half_the_memory() -> int:
    total = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # Outside a container the file is absent, or says "max".
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total // 2


def _names(value: Any) -> Any:
    return value.lower().replace(",", " ").split() if isinstance(value, str) else value


class ServiceSettings(Settings):
    data_dir: Path = Field(default_factory=lambda: platformdirs.user_data_path("lossmap"))
    """Where uploads, jobs and a generated key are kept."""
    api_key: SecretStr | None = None
    """The key that requests must carry."""
    allowed_hosts: Annotated[tuple[str, ...], NoDecode, BeforeValidator(_names)] = ()
    """Further `Host` names that a server on loopback answers to, as behind a reverse proxy."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    retention_days: PositiveFloat | None = None
    """Delete uploads and ended jobs after this long. By default nothing is deleted."""
    max_body_bytes: PositiveInt = 256 << 20
    """Bytes in the body of a request other than an upload."""
    max_upload_bytes: PositiveInt = 8 << 30
    """Bytes in an uploaded file."""
    max_storage_bytes: PositiveInt = 100 << 30
    """Bytes of uploads and jobs in the data folder."""
    max_memory_bytes: PositiveInt = Field(default_factory=_half_the_memory)
    """Bytes of bodies, working copies and results that all requests together hold."""
    max_unpacked_bytes: PositiveInt = Field(default_factory=lambda: min(8 << 30, _half_the_memory()))
    """Bytes that a file unpacks to."""
    max_replay_bytes: PositiveInt = Field(default_factory=lambda: min(8 << 30, _half_the_memory()))
    """Memory of a process that replays a graph, beyond PyTorch and the data."""
    max_request_seconds: PositiveFloat = 30
    """Estimated seconds of a synchronous request; longer work must be a job."""
    max_stall_seconds: PositiveFloat = 30
    """Seconds for which a caller may send nothing of its body, or read nothing of its reply."""
    max_queued_requests: PositiveInt = 128
    """Requests that run or wait in each lane."""
    max_queued_jobs: PositiveInt = 1000
    """Jobs that have not ended."""
    max_running_jobs: PositiveInt = 4
    """Jobs that take turns on the machine. With 1 they run one after another."""
    max_job_attempts: PositiveInt = 5
    """Times in a row that the process may die during a job that has saved nothing new."""

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        if key is not None and not all("!" <= letter <= "~" for letter in key.get_secret_value()):
            raise ValueError("use only ASCII letters, digits and punctuation, with no spaces")
        return key

    def limits(self) -> dict[str, int | float]:
        return {name: value for name, value in self if name.startswith("max_")}
