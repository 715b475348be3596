import collections
import gc

import matplotlib as mpl
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings
from matplotlib import pyplot as plt

from rlsim.cli.main import main

mpl.use("agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=20,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Compiling leaves millions of objects that live on, and each full collection would walk them all.
gc.set_threshold(50_000, 20, 100)


def pytest_addoption(parser):
    parser.addoption(
        "--refresh-docs", action="store_true", help="renew the docs' stale outputs and pictures"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`slow_after(n)` leaves a test's first n cases in the quick suite, and marks the rest slow."""
    seen = collections.Counter()
    for item in items:
        if mark := item.get_closest_marker("slow_after"):
            seen[item.function] += 1
            if seen[item.function] > mark.args[0]:
                item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.fixture
def cli():
    def invoke(*arguments, code=0):
        outcome = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert outcome.exit_code == code, outcome.output
        return outcome.output

    return invoke
