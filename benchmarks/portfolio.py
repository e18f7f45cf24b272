"""Minimum-variance portfolios on the S&P 500, refitted every 21 days."""

import warnings
from functools import partial

import numpy as np
from sklearn.covariance import GraphicalLassoCV, LedoitWolf

from sklearn_corrnet import MSTFilter, NetworkCovariance, PMFGFilter
from tests import real_data

from .reporting import format_duration, print_header, print_row
from .timing import time_function

# The numbers of past days on which a portfolio is fitted.
WINDOW_LENGTHS = 126, 252, 756


def run_benchmarks(options):
    """Print the out-of-sample volatility and fit time of each covariance estimator."""
    if not real_data.DATA_DIRECTORY.exists():
        return
    returns = np.expm1(real_data.load_sp500())
    first_year = returns[:252]
    estimators = {
        "`NetworkCovariance()`": NetworkCovariance(),
        "`NetworkCovariance` on the PMFG": NetworkCovariance(PMFGFilter("squared")),
        "`NetworkCovariance` on the MST": NetworkCovariance(MSTFilter("squared")),
        "`LedoitWolf()`": LedoitWolf(),
    }
    print_header(
        "covariance",
        *(f"volatility, {n_days} days" for n_days in WINDOW_LENGTHS),
        "one fit, 252 by 471",
    )
    for label, estimator in estimators.items():
        if options.is_row_selected(label):
            volatilities = [
                real_data.compute_min_variance_volatility(estimator, returns, n_days)
                for n_days in WINDOW_LENGTHS
            ]
            seconds = time_function(partial(estimator.fit, first_year))
            print_row(
                label, *map("{:.2%}".format, volatilities), format_duration(seconds)
            )

    label = "`GraphicalLassoCV()`"
    if not options.quick and options.is_row_selected(label):
        fit = partial(GraphicalLassoCV().fit, first_year / first_year.std())
        with warnings.catch_warnings(action="ignore"):  # The solver does not converge.
            seconds = time_function(fit, warm_up=False)
        print_row(label, *[""] * len(WINDOW_LENGTHS), format_duration(seconds))
