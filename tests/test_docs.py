"""The examples, and every Python snippet in the README and the manual."""

import runpy
import sys

import matplotlib.pyplot as plt
import pytest
from sklearn.datasets import load_wine

from .manual import ROOT, extract_snippets, run_page
from .optional_dependencies import import_or_skip

EXAMPLES = sorted((ROOT / "examples").glob("*.py"))
#: On these pages, the first snippet only writes the data file that the others read.
PAGES_WITH_DATA_FILE = "features.md", "returns.md", "genes.md"


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    """A temporary working directory, and a noninteractive matplotlib backend."""
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", lambda: plt.gcf().canvas.draw())
    yield
    plt.close("all")


@pytest.mark.parametrize(
    "page",
    [
        page
        for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
        if extract_snippets(page)
    ],
    ids=lambda page: page.name,
)
@pytest.mark.filterwarnings("ignore::UserWarning:distributed")
def test_snippets_produce_documented_results(page):
    if page.name in PAGES_WITH_DATA_FILE:
        # A reader with a data file skips the first snippet, so the others must not
        # depend on its variables.
        run_page(page, slice(1))
        run_page(page, slice(1, None))
    else:
        run_page(page)


def run_example(script, monkeypatch, capsys, *arguments):
    """Run an example script with command-line arguments, and return its stdout."""
    if script.stem == "portfolios":
        import_or_skip("skfolio")
    monkeypatch.setattr(sys, "argv", [str(script), *arguments])
    runpy.run_path(str(script), run_name="__main__")
    return capsys.readouterr().out


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda script: script.stem)
def test_example_produces_expected_output(script, monkeypatch, capsys):
    output = run_example(script, monkeypatch, capsys)
    assert output
    if script.stem == "quickstart":
        assert "pooled features" in output.splitlines()[1]
        assert "84 edges" in output
        assert "mean radius, mean perimeter, mean area" in output
    else:
        assert plt.get_fignums()
    if script.stem == "portfolios":
        min_variance, risk_parity, equal_weight = (
            float(line[-5:]) for line in output.splitlines()[-3:]
        )
        assert min_variance < risk_parity < equal_weight


@pytest.mark.parametrize(
    "script",
    [script for script in EXAMPLES if "sys.argv" in script.read_text("utf-8")],
    ids=lambda script: script.stem,
)
def test_example_reads_csv_argument(script, returns, monkeypatch, capsys):
    prefix = "csv "
    if script.stem in ("market_network", "portfolios"):
        (1 + returns).cumprod().add_prefix(prefix).to_csv("table.csv")
    elif script.stem == "gene_modules":
        returns.add_prefix(prefix).T.to_csv("table.csv")
    else:
        wine = load_wine(as_frame=True).frame
        wine.add_prefix(prefix).to_csv("table.csv", index=False)
    output = run_example(script, monkeypatch, capsys, "table.csv")
    tick_labels = plt.gca().get_yticklabels()
    assert prefix in output + "".join(label.get_text() for label in tick_labels)
