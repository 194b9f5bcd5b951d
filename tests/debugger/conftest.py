import pytest

import tileworkbench as tw
from tileworkbench.interpreter import scheduler


@pytest.fixture(params=[1, 8192], ids=["block by block", "batched"])
def blame(request, monkeypatch):
    """Checks that the findings are exactly those given, each as its kind and a piece of its line."""
    monkeypatch.setattr(scheduler, "_MOST_LANES", request.param)
    monkeypatch.setattr(scheduler, "_MOST_WAITING_LANES", request.param)

    def check(kernel, grid, args, *expected, **options):
        report = tw.debug(kernel, grid, args, **options)
        assert [finding.kind for finding in report.findings] == [kind for kind, _ in expected], report.summary
        for finding, (_, source) in zip(report.findings, expected):
            assert source in finding.loc.source() and finding.fix, report.summary
        return report.findings[0] if expected else None

    return check
