"""`lossmap check`: a report on every back end, in plain text that can be pasted."""

import platform
from collections.abc import Iterator

import numpy as np

from lossmap import __version__
from lossmap_cli.terminal import write
from lossmap_kernels.backends import get_backend
from lossmap_kernels.backends.check import Finding, findings


def _verdict(finding: Finding) -> str:
    if finding.absence:
        return f"{'FAILED' if finding.is_wrong else 'not available'}: {finding.absence}"
    if not finding.outcomes:
        return "the reference"
    faults, count = sum(bool(outcome.fault) for outcome in finding.outcomes), len(finding.outcomes)
    return (
        f"FAILED {faults} of {count} comparisons"
        if faults
        else f"agrees with numpy in all {count} comparisons"
    )


def _lines(finding: Finding) -> Iterator[str]:
    yield f"{finding.backend}: {_verdict(finding)}"
    for name, fact in finding.facts.items():
        yield f"  {name:<10} {fact}"
    for dtype, speed in finding.speeds.items():
        yield f"  {dtype:<10} {speed / 1e6:,.0f} million rows × cells a second"
    for outcome in finding.outcomes:
        agreement = f"within {outcome.error:.0e}" if outcome.error else "equal"
        result = f"FAILED: {outcome.fault}" if outcome.fault else agreement
        yield f"    {outcome.name:<26} {result}"


def report() -> bool:
    """Print it. Returns whether every back end that is present is right."""
    write(f"lossmap {__version__}, Python {platform.python_version()}, NumPy {np.__version__}")
    write(platform.platform())
    wrong = []
    for finding in findings():
        write("\n" + "\n".join(_lines(finding)))
        if finding.is_wrong:
            wrong.append(finding.backend)
    chosen = get_backend().name
    write(f"\nauto takes {chosen}.")
    if wrong:
        avoid = " Until it is mended, name another with --backend." if chosen in wrong else ""
        write(f"Please send this report to lossmap's maintainers: {' and '.join(wrong)} failed.{avoid}")
    return not wrong
