"""A pytest plugin that sums up what was skipped, and sees that CI's second run takes what its first skips."""

from collections import Counter

import pytest

NO_REFERENCE = "PyTorch, Keras, Playwright or CuPy is missing. `make references` installs them"
UNMARKED = "This needs an optional library, so give it `pytest.mark.references`, or CI will never run it."


def _judge(report, call, marked):
    frames = call.excinfo.traceback if report.skipped and call.excinfo else []
    if any(frame.name == "importorskip" for frame in frames):
        if marked:
            report.longrepr = (*report.longrepr[:2], NO_REFERENCE)
        else:
            report.outcome, report.longrepr = "failed", UNMARKED
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    return _judge((yield), call, item.get_closest_marker("references"))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    if not report.skipped:
        return report
    # A module that skips itself is never imported, so its mark can only be read as text.
    return _judge(report, report.call, "pytestmark = pytest.mark.references" in collector.path.read_text())


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    counts = Counter((report.longrepr[2].removeprefix("Skipped: "), report.when) for report in skipped)
    if skipped:
        terminalreporter.section("skipped")
    for reason in sorted({reason for reason, _ in counts}):
        tests, files = counts[reason, "setup"] + counts[reason, "call"], counts[reason, "collect"]
        amounts = [f"{count} {unit}" for count, unit in ((tests, "test(s)"), (files, "file(s)")) if count]
        terminalreporter.line(f"{' and '.join(amounts)}: {reason}")
