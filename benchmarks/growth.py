"""The time of each public method as the number of features, p, grows."""

from collections import defaultdict
from copy import copy
from functools import partial

import pandas as pd
import polars as pl
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import sklearn_corrnet as corrnet

from .inputs import make_sector_model
from .reporting import format_duration, print_header, print_row
from .timing import time_function

ESTIMATORS = [
    corrnet.CopulaRankTransformer(),
    corrnet.FactorResidualizer(),
    corrnet.PartialCorrelation(),
    corrnet.MSTFilter(),
    corrnet.PMFGFilter(),
    corrnet.TMFGFilter(),
    corrnet.ThresholdFilter(0.5),
    corrnet.CorrelationClustering(),
    corrnet.ClusterSelector(),
]


def get_method_calls(estimator, X):
    """Return a call of each benchmarked method of `estimator`, by row label.

    The call of `fit` is first, and the other calls depend on it.
    """
    name = type(estimator).__name__
    calls = {
        "fit": partial(estimator.fit, X),
        "transform": partial(estimator.transform, X),
    }
    if name in ("PMFGFilter", "CorrelationClustering"):
        calls["score"] = partial(estimator.score, X)
    if name in ("MSTFilter", "PMFGFilter"):
        calls["centrality"] = estimator.centrality
    if name == "PMFGFilter":
        # graph_ is cached on first access, so each call reads it from a new copy.
        calls["graph_"] = lambda: copy(estimator).graph_
    return {f"`{name}.{method}`": call for method, call in calls.items()}


def get_data_frame_calls(estimator, frame):
    """Return calls that fit on data frames, in a Pipeline and in a grid search.

    The keys are the row labels, and `frame` is a pandas DataFrame.
    """
    name = type(estimator).__name__
    pipeline = make_pipeline(corrnet.FactorResidualizer(), estimator)
    search = GridSearchCV(estimator, {"distance": ["mantegna", "squared"]}, cv=2)
    return {
        f"`{name}.fit`, pandas": partial(estimator.fit, frame),
        f"`{name}.fit`, polars": partial(estimator.fit, pl.from_pandas(frame)),
        f"`{name}` after `FactorResidualizer`": partial(pipeline.fit, frame),
        f"`{name}` in a grid search of 5 fits": partial(search.fit, frame),
    }


def generate_selected_calls(options, X):
    """Yield the label and call of each selected row. Run each before the next."""
    for estimator in ESTIMATORS:
        calls = get_method_calls(estimator, X)
        labels = list(filter(options.is_row_selected, calls))
        fit_label = next(iter(calls))
        if labels and fit_label not in labels:
            estimator.fit(X)
        yield from ((label, calls[label]) for label in labels)
    frame = pd.DataFrame(X).add_prefix("x")
    for estimator in corrnet.PMFGFilter(), corrnet.CorrelationClustering():
        calls = get_data_frame_calls(estimator, frame)
        for label in filter(options.is_row_selected, calls):
            yield label, calls[label]


def run_benchmarks(options):
    """Print a row for each method, with a column for each number of features."""
    feature_counts = [10, 100, 1000] if options.quick else [10, 100, 1000, 10_000]
    durations_by_label = defaultdict(list)
    for n_features in feature_counts:
        X = make_sector_model(500, n_features)
        for label, call in generate_selected_calls(options, X):
            seconds = time_function(call, warm_up=n_features < 10_000)
            durations_by_label[label].append(seconds)
    print_header("500 rows", *(f"p = {n_features:,}" for n_features in feature_counts))
    for label, durations in durations_by_label.items():
        print_row(label, *map(format_duration, durations))
