"""Loaders for published datasets that may not be redistributed in the repository.

The environment variable CORRNET_DATA names the directory that contains them.
"""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

DATA_DIRECTORY = Path(
    os.environ.get("CORRNET_DATA", Path(__file__).parents[2] / "shared" / "data")
)
SUPERVISED_DATASETS = (
    "ames",
    "bikeshare",
    "bloodbrain",
    "caravan",
    "cells",
    "churn",
    "concrete",
    "credit",
    "leaf",
    "letter_o",
    "mdrr",
    "meats",
    "pd_speech",
    "satellite",
    "solubility",
)


@cache
def read_csv(name, index_col=0):
    """Read a file from ``DATA_DIRECTORY``, or skip the test if it does not exist."""
    if not (DATA_DIRECTORY / name).exists():
        pytest.skip(f"{name} is not in the CORRNET_DATA directory")
    return pd.read_csv(DATA_DIRECTORY / name, index_col=index_col)


def load_log_returns(name):
    """Return the log returns of a CSV file of prices, indexed by date."""
    prices = read_csv(name)
    return np.log(prices.set_axis(pd.to_datetime(prices.index))).diff().iloc[1:]


def load_sp500():
    """Return the daily log returns of S&P 500 stocks from 2015 to 2020."""
    return load_log_returns("sp500_2015_2020_prices.csv.gz")


def load_sp500_with_sectors():
    """Return the log returns and sectors of the S&P 500 stocks with a known sector."""
    returns = load_sp500()
    sectors = read_csv("sp500_2015_2020_sectors.csv")["sector"].dropna()
    returns = returns.loc[:, returns.columns.isin(sectors.index)]
    return returns, sectors[returns.columns]


def load_eurostoxx():
    """Return the daily log returns of EURO STOXX 50 stocks."""
    return load_log_returns("eurostoxx50_qrmdata_prices.csv.gz")


def load_yeast():
    """Return yeast gene expression of shape (n_conditions, n_genes)."""
    return read_csv("yeast_eisen1998.csv.gz").T


def load_soil():
    """Return near-infrared soil spectra, and their total nitrogen."""
    table = read_csv("nirsoil.csv.gz", None).dropna(subset="Nt")
    return table.filter(like="nm"), table["Nt"]


def load_colon():
    """Return colon gene expression, and each sample's tumor label and patient."""
    table = read_csv("colon_alon1999.csv.gz", None)
    return table.filter(regex=r"^g\d"), table["tumor"], table["patient"]


def load_tasks():
    """Yield (name, X, y), with X numeric and imputed, and y float for regression."""
    for name in SUPERVISED_DATASETS:
        table = read_csv(f"tasks/{name}.csv.gz", None)
        X, y = table.drop(columns="target"), table["target"]
        if name == "ames":
            X = pd.get_dummies(X, dtype=float)
        else:
            X = X.select_dtypes("number")
        yield name, X.fillna(X.median()), y
    yield "soil", *load_soil()
    X, y, _ = load_colon()
    yield "colon", np.log(X), y.astype(str)


def load_groups():
    """Yield (name, X, true_labels, distance); an unlabeled feature has NaN."""
    returns, sectors = load_sp500_with_sectors()
    yield "S&P 500", returns, sectors, "copula"
    yield "its first 250 days", returns.iloc[:250], sectors, "copula"
    yield "its last 250 days", returns.iloc[-250:], sectors, "copula"
    for name in "spi", "bfi", "openness", "ability", "wgcna":
        true_labels = read_csv(f"groups/{name}_labels.csv")["group"]
        yield name, read_csv(f"groups/{name}.csv.gz", None), true_labels, "absolute"
    true_labels = read_csv("groups/yeast_labels.csv")["group"]
    yield "yeast", load_yeast()[true_labels.index], true_labels, "copula"


def compute_min_variance_volatility(estimator, X, n_days=252):
    """Return the annualized out-of-sample volatility of the minimum-variance portfolio.

    ``estimator`` is refitted every 21 days on the previous ``n_days``.
    """
    X = np.asarray(X)
    portfolio_returns = []
    for day in range(n_days, len(X), 21):
        weights = estimator.fit(X[day - n_days : day]).precision_.sum(axis=1)
        portfolio_returns.append(X[day : day + 21] @ weights / weights.sum())
    return np.concatenate(portfolio_returns).std() * np.sqrt(252)
