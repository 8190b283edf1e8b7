"""The manual's notebook, run by a real kernel."""

from itertools import product

import nbformat
import numpy as np
from nbclient import NotebookClient
from pytest import approx
from studies import ROOT

import leakgauge as lg


def test_from_a_dataframe_to_a_saved_study_a_plot_and_qif(tmp_path):
    notebook = nbformat.read(ROOT / "docs" / "notebook.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    shown = [
        output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", ())
    ]
    assert all(shown)  # nothing went to standard error
    assert any("image/png" in data for data in shown)
    assert any("kept over its measurements" in data.get("text/html", "") for data in shown)
    assert lg.assess(tmp_path / "sorter.toml").rows == lg.Result.load(tmp_path / "learnt.json").rows
    sorter = np.array([[0.7, 0.2, 0.1], [0.3, 0.5, 0.2], [0.1, 0.3, 0.6]])
    joints = (
        sorter[:, bins].prod(axis=1) * [0.2, 0.5, 0.3] for bins in product(range(3), repeat=3)
    )
    assert float(shown[-1]["text/plain"]) == approx(sum(joint.max() for joint in joints))
