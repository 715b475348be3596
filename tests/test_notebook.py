"""Runs a notebook in a real kernel, and reads what each cell shows."""

import html
import os
import re

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient

import rlsim
from tests.helpers import ROOT

pytestmark = pytest.mark.xdist_group("notebook")

CELLS = {
    "run": 'import rlsim\nresult = rlsim.run("random-walk", ["td0", "mc"], episodes=5, runs=3)',
    "result": "result",
    "table": "result.table()",
    "plot": "result.plot()",
    "assigned plot": "figure = result.plot()",
    "replay": 'rlsim.replay("gridworld", "td0", episodes=2)',
}


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS.values())))
    # With no folders of kernels to search, the kernel is this interpreter.
    kernels = KernelSpecManager(kernel_dirs=[])
    manager = AsyncKernelManager(kernel_spec_manager=kernels, ip="127.0.0.1")
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    environment["IPYTHONDIR"] = str(folder)
    environment["PYTHONPATH"] = os.pathsep.join([str(ROOT), str(ROOT / "plugins")])
    NotebookClient(notebook, manager).execute(cwd=folder, env=environment, cleanup_kc=True)
    return {
        name: [output["data"] for output in cell.outputs if "data" in output]
        for name, cell in zip(CELLS, notebook.cells, strict=True)
    }


@pytest.mark.parametrize("cell", ["result", "table"])
def test_a_result_and_its_table_show_the_scores_of_the_run(outputs, cell):
    result = rlsim.run("random-walk", ["td0", "mc"], episodes=5, runs=3)
    (shown,) = outputs[cell]
    assert shown["text/plain"] == repr(result if cell == "result" else result.table())
    assert "<table" in shown["text/html"]
    assert {"td0", "mc"} <= set(re.findall(r">([^<]+)</t[dh]>", shown["text/html"]))


@pytest.mark.parametrize("cell", ["plot", "assigned plot"])
def test_a_plot_is_shown_once(outputs, cell):
    (shown,) = outputs[cell]
    assert "image/png" in shown


def test_a_replay_is_the_whole_page_in_a_frame(outputs):
    (shown,) = outputs["replay"]
    (page,) = re.findall(r'<iframe [^>]*srcdoc="([^"]*)"', shown["text/html"])
    assert html.unescape(page) == rlsim.replay("gridworld", "td0", episodes=2).html


def test_a_notebook_that_drops_the_frame_says_how_to_see_the_replay(outputs):
    (shown,) = outputs["replay"]
    assert "trust the notebook" in re.sub("<[^>]*>", "", shown["text/html"])
