"""The text and the time axis of RollingDisplay."""

import io

import matplotlib.pyplot as plt
import pandas as pd
import pytest

from sklearn_corrnet import MSTFilter, RollingNetwork
from sklearn_corrnet.plot import RollingDisplay


@pytest.mark.parametrize("dtype", ["timestamp[s][pyarrow]", "date32[pyarrow]"])
def test_arrow_dates_and_dollar_signs_are_drawn(dtype, returns):
    name = "gain $ % of loss $"
    rolling = RollingNetwork(
        MSTFilter(), window=100, step=100, metrics={name: lambda fitted, X: 1.0}
    ).fit(returns.set_axis(returns.index.astype(dtype)))
    display = RollingDisplay.from_estimator(rolling, columns=[name])
    display.figure_.savefig(io.BytesIO(), format="svg")
    plt.close(display.figure_)
    assert display.ax_.get_title("left") == name
    assert pd.Index(display.lines_[0].get_xdata()).equals(returns.index[99::100])
