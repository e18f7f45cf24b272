"""The public interface of the explorer, and the assembly of its HTML document."""

import html
import json
from importlib.resources import files
from os import PathLike
from pathlib import Path
from string import Template
from typing import Any

from ...utils._types import Data
from .payload import build_payload
from .sequence import NetworkSequence, read_network_sequence

#: Maximum number of features, over the union of all windows.
MAX_FEATURES = 5000
#: Maximum number of edges in one window. It admits the complete graph on 1,500 nodes.
MAX_EDGES_PER_WINDOW = 1_125_000
#: Maximum number of heatmap cells, n_windows * n_features**2.
MAX_TOTAL_CELLS = 100_000_000
#: Maximum number of edges, summed over all windows.
MAX_TOTAL_EDGES = 12_500_000

#: The scripts in page/. They are concatenated in this order into one module, so each
#: can use the top-level declarations of the preceding ones.
_SCRIPT_FILENAMES = (
    "dom.js",
    "data.js",
    "format.js",
    "state.js",
    "scales.js",
    "canvas.js",
    "zoom.js",
    "labels.js",
    "network.js",
    "heatmap.js",
    "legend.js",
    "details.js",
    "search.js",
    "timeline.js",
    "main.js",
)


class Explorer:
    """A self-contained, interactive HTML page, as returned by :func:`explore`.

    Jupyter displays the page when this object is the result of a cell.

    Parameters
    ----------
    html : str
        The complete HTML document.

    Attributes
    ----------
    html : str
        The complete HTML document. It loads no external resources.
    """

    def __init__(self, html: str) -> None:
        self.html = html

    def save(self, path: str | PathLike[str]) -> None:
        """Write the HTML document to a file, encoded as UTF-8.

        Parameters
        ----------
        path : str or path-like
            The output file. An existing file is overwritten.
        """
        Path(path).write_text(self.html, encoding="utf-8")

    def _repr_html_(self) -> str:
        """Return the document in an iframe, which isolates it from the notebook."""
        return (
            '<iframe title="Correlation network" width="100%" height="720" '
            f'style="border: 0" srcdoc="{html.escape(self.html)}"></iframe>'
        )


def explore(
    fitted: Any,
    *,
    groups: Any = None,
    labels: Any = None,
    color: Any = None,
    size: Any = "degree",
    X: Data | None = None,
) -> Explorer:
    """Create an interactive HTML page that shows a network and its ordered heatmap.

    For a ``RollingNetwork``, a slider selects the window that both plots show.

    Parameters
    ----------
    fitted : estimator
        A fitted filter, ``RollingNetwork`` or ``BootstrapNetwork``, or a fitted
        ``Pipeline`` that ends in one.
    groups : mapping, Series, array-like or estimator, default=None
        The group of each feature: a mapping or Series keyed by feature name, an
        array-like of shape (n_features,), or a fitted clusterer or selector. Each of
        the 20 largest groups has its own color.
    labels : mapping, Series or array-like of shape (n_features,), default=None
        The text to display for each feature. By default, the feature names.
    color : str, mapping, Series or array-like of shape (n_features,), default=None
        The values that set the node colors: the name of a column of
        ``centrality()``, or a number for each feature. If None, the nodes are colored
        by ``groups``.
    size : str, mapping, Series, array-like or None, default="degree"
        The values that set the node sizes: the name of a column of ``centrality()``,
        or a number for each feature. The largest nodes are labeled first. If None,
        all nodes have the same size.
    X : array-like of shape (n_samples, n_features) or mapping, default=None
        The data that was passed to ``fit``, from which the heatmap is computed. A
        filter stores only the correlations of its edges, so without ``X`` the other
        cells are shown as unknown. This also applies to a ``RollingNetwork`` fitted on
        correlation matrices; one fitted on samples does not need ``X``.

    Returns
    -------
    explorer : Explorer
        The page. Display it in a notebook, or call ``explorer.save(path)``.

    Raises
    ------
    ValueError
        If the correlations of ``X`` differ from those of the fitted edges, or if a
        size limit is exceeded. The limits are 5,000 features, 1,125,000 edges per
        window, and, over all windows, 100 million heatmap cells and 12.5 million
        edges.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_corrnet import MSTFilter
    >>> from sklearn_corrnet.plot import explore
    >>> X = load_wine(as_frame=True).data
    >>> explorer = explore(MSTFilter().fit(X), color="closeness", X=X)
    >>> explorer.save("network.html")  # doctest: +SKIP
    """
    sequence = read_network_sequence(fitted, X)
    _check_size_limits(sequence)
    payload = build_payload(
        sequence, groups=groups, labels=labels, color=color, size=size
    )
    return Explorer(_render_document(payload))


def _check_size_limits(sequence: NetworkSequence) -> None:
    """Raise ValueError if there are too many features, edges or heatmap cells."""

    def check_limit(actual: int, maximum: int, quantity: str, remedy: str) -> None:
        if actual > maximum:
            raise ValueError(
                f"fitted must have at most {maximum:,} {quantity}; got {actual:,}. "
                f"Use {remedy}."
            )

    n_features, edge_counts = len(sequence.feature_names), sequence.edge_counts
    check_limit(
        n_features, MAX_FEATURES, "features", "fewer features, or NetworkDisplay"
    )
    check_limit(
        edge_counts.max(), MAX_EDGES_PER_WINDOW, "edges per network", "a sparser filter"
    )
    check_limit(
        len(edge_counts) * n_features**2,
        MAX_TOTAL_CELLS,
        "heatmap cells over all windows",
        "a larger step",
    )
    check_limit(
        edge_counts.sum(),
        MAX_TOTAL_EDGES,
        "edges over all windows",
        "a larger step or a sparser filter",
    )


def _render_document(payload: dict[str, Any]) -> str:
    """Return page.html with the style sheet, ``payload`` and the scripts inlined."""
    serialized = json.dumps(payload, separators=(",", ":"), allow_nan=False)
    return Template(_read_asset("page.html")).substitute(
        style=_read_asset("page.css"),
        # Escaping "<" prevents a label such as "</script>" from closing the element.
        payload=serialized.replace("<", "\\u003c"),
        script="\n".join(map(_read_asset, _SCRIPT_FILENAMES)),
    )


def _read_asset(filename: str) -> str:
    """Return the text of a file in the package's page/ directory."""
    return files(__package__).joinpath("page", filename).read_text(encoding="utf-8")
