"""Runs pytest on the working folder, inside a new kernel."""

import io
from contextlib import redirect_stdout

import pytest


class Tally:
    def __init__(self) -> None:
        self.passed: list[str] = []
        self.failed: list[str] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self.failed.append(report.nodeid)
        elif report.passed and report.when == "call":
            self.passed.append(report.nodeid)


def run_tests() -> dict[str, object]:
    tally = Tally()
    with redirect_stdout(io.StringIO()) as log:
        pytest.main(["-q", "--tb=short", "--capture=sys", "-p", "no:faulthandler"], plugins=[tally])
    return {"passed": tally.passed, "failed": tally.failed, "log": log.getvalue()}
