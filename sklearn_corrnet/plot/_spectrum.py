"""The scree plot of the eigenvalues of a correlation matrix."""

from typing import Any, Self

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter
from sklearn.utils.validation import check_is_fitted

from ..correlation._sample import Sample
from ..correlation._spectrum import Spectrum, compute_marchenko_pastur_edge
from ..utils._parameters import check_integer, check_option
from ..utils._pipeline import get_steps
from ..utils._types import Data, Floats
from ..utils._validation import validate_table
from ._axes import get_or_create_axes
from ._estimators import compute_final_step_input, unwrap_resampler
from ._style import FOREGROUND_COLOR, NEUTRAL_COLOR, get_group_color


class SpectrumDisplay:
    """Eigenvalues of the correlation matrix, compared with the Marchenko-Pastur edge.

    Independent features give eigenvalues up to about the edge, so larger ones indicate
    common factors. Create it with ``from_data`` or ``from_estimator``.

    Attributes
    ----------
    eigenvalues : ndarray of shape (n_components,)
        In decreasing order.
    edge : float
        The upper edge of the Marchenko-Pastur distribution.
    ax_ : matplotlib Axes
    figure_ : matplotlib Figure
    """

    def __init__(self, eigenvalues: Floats, *, n_samples: int, n_features: int) -> None:
        self.eigenvalues = eigenvalues
        self.n_features = max(n_features, 1)
        self.edge = compute_marchenko_pastur_edge(n_features, n_samples)

    @classmethod
    def from_data(cls, X: Data, **options: Any) -> Self:
        """Plot the spectrum of the correlation matrix of ``X``.

        Parameters
        ----------
        X : array-like or DataFrame of shape (n_samples, n_features)
            The data. If it has missing values, a mostly complete submatrix is used.
        **options
            Passed to ``plot``.

        Returns
        -------
        SpectrumDisplay
        """
        sample = Sample.of(validate_table(X, "observations"))
        spectrum = Spectrum.from_data(sample.columns)
        return cls(**spectrum._asdict()).plot(**options)

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Data | None = None, **options: Any
    ) -> Self:
        """Plot the spectrum of the data that a fitted estimator receives.

        Parameters
        ----------
        estimator : fitted estimator of this package, or a Pipeline that ends in one
            For a ``FactorResidualizer``, the spectrum is computed after regressing out
            its controls.
        X : array-like or DataFrame of shape (n_samples, n_features), optional
            Without it, a ``FactorResidualizer`` shows the components that it removes.
        **options
            Passed to ``plot``.

        Returns
        -------
        SpectrumDisplay
        """
        estimator = unwrap_resampler(estimator)
        final_step = get_steps(estimator)[-1]
        check_is_fitted(final_step)
        X = None if X is None else compute_final_step_input(estimator, X)
        if hasattr(final_step, "spectrum"):
            return cls(**final_step.spectrum(X)._asdict()).plot(**options)
        if X is None:
            raise ValueError(
                f"X is required, because {type(final_step).__name__} does not store "
                "the spectrum; got X=None."
            )
        return cls.from_data(X, **options)

    def plot(
        self,
        ax: Axes | None = None,
        *,
        kind: str = "eigenvalue",
        n_components: int = 40,
    ) -> Self:
        """Plot the eigenvalues and the edge.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            The Axes to plot on. By default, a new figure is created.
        kind : {"eigenvalue", "share"}, default="eigenvalue"
            Whether to show the eigenvalues, or their fractions of the total variance.
        n_components : int, default=40
            The maximum number of eigenvalues to show.

        Returns
        -------
        SpectrumDisplay
        """
        check_option("kind", kind, ["eigenvalue", "share"])
        check_integer("n_components", n_components, 1)
        ax = get_or_create_axes(ax, (7, 4))
        divisor = self.n_features if kind == "share" else 1
        eigenvalues = self.eigenvalues[:n_components]
        ranks = np.arange(1, len(eigenvalues) + 1)
        is_signal = eigenvalues > self.edge
        n_signal = np.count_nonzero(self.eigenvalues > self.edge)
        for mask, color, label in [
            (is_signal, get_group_color(0), f"above the edge ({n_signal})"),
            (~is_signal, NEUTRAL_COLOR, "within the range of noise"),
        ]:
            if mask.any():
                y = eigenvalues[mask] / divisor
                ax.plot(ranks[mask], y, "o", color=color, label=label)
        ax.axhline(
            self.edge / divisor,
            color=FOREGROUND_COLOR,
            linestyle="--",
            linewidth=1,
            label="Marchenko-Pastur edge",
        )

        # On a linear scale, a dominant eigenvalue would compress all others.
        if eigenvalues.max(initial=0) > 8 * self.edge:
            ax.set_yscale("log")
            ymin = max(0.7 * min(eigenvalues.min(), self.edge), self.edge / 100)
            ax.set_ylim(bottom=ymin / divisor)
        else:
            ax.set_ylim(bottom=0)
        if kind == "share":
            ax.yaxis.set_major_formatter(PercentFormatter(1))
            ax.set_ylabel("share of variance")
        else:
            ax.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
            ax.set_ylabel("eigenvalue")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        ax.set_xlabel("component")
        ax.spines[["top", "right"]].set_visible(False)
        ax.legend(frameon=False)
        self.ax_ = ax
        self.figure_ = ax.figure
        return self
