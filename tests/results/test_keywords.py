import inspect

import attrs
import pytest

import rlsim
from rlsim.experiment import files
from rlsim.results.plots.options import MetricsPlot, PolicyPlot, ValuesPlot

KINDS = {"plot": MetricsPlot, "plot_values": ValuesPlot, "plot_policy": PolicyPlot}


@pytest.mark.parametrize("method", KINDS)
def test_a_file_has_the_keywords_and_defaults_of_the_method(method):
    _, *shown = inspect.signature(getattr(rlsim.Result, method)).parameters.values()
    fields = attrs.fields(KINDS[method])
    assert {each.name: each.default for each in shown} == {f.name: f.default for f in fields}


@pytest.mark.parametrize("method", KINDS)
def test_a_misspelt_keyword_of_a_plot_gets_a_suggestion(result, method):
    with pytest.raises(rlsim.InputError, match=f"'titel' of {method}.*'title'"):
        getattr(result, method)(titel="")


def test_estimates_and_replays_suggest_keywords_too():
    with pytest.raises(rlsim.InputError, match=r"'srot' of plot_estimates.*'sort'"):
        rlsim.plot_estimates(None, srot=True)
    with pytest.raises(rlsim.InputError, match=r"'skipp' of replay.*'skip'"):
        rlsim.replay("random-walk", "td0", episodes=2, skipp=1)


def test_a_files_misspelt_keyword_is_refused_before_any_run():
    tables = {"source": "random-walk", "learners": "td0", "episodes": 2}
    with pytest.raises(rlsim.InputError, match=r"'xscal' of \[\[plots\]\].*'xscale'"):
        files.structure(tables | {"plots": [{"xscal": "log"}]}).prepare()
