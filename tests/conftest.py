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
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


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
