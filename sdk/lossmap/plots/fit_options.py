"""What may be chosen about a fit's figure."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from lossmap.schema.base import RequestPart

_BANDS = {None: "none", False: "none", True: "confidence"}


def _as_word(band: object) -> object:
    return _BANDS[band] if band is None or isinstance(band, bool) else band


class FitOptions(RequestPart):
    """One that is left out suits the landscape. One that is given is met, or refused."""

    band: Annotated[Literal["confidence", "prediction", "none"], BeforeValidator(_as_word)] = "confidence"
    level: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The band's; by default that of the intervals, or else 0.95."""
    residuals: bool | None = None
    descent: bool = False
    """Also draw the model at five stages of the first descent."""
    xscale: Literal["linear", "log"] | None = None
    fold: bool = True
    """Lay the cycles of a periodic fit over one another, where they are too many to tell apart."""
    values: bool = True
    """List the fitted values."""
    title: str | None = None
    """In place of the model and the count of rows; empty for no heading."""

    @property
    def asks_for_band(self) -> bool:
        return self.band != "none" and bool({"band", "level"} & self.model_fields_set)
