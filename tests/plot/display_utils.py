"""Helpers that read the artists of a display."""

import matplotlib.pyplot as plt
import pytest


@pytest.fixture(autouse=True)
def agg_backend():
    """The non-interactive backend, with all figures closed after the test."""
    plt.switch_backend("agg")
    yield
    plt.close("all")


def get_strings(texts):
    """Return the strings of text artists."""
    return [text.get_text() for text in texts]


def parse_number(label):
    """Parse a tick label that may have a Unicode minus or thousands separators."""
    return float(label.replace("\N{MINUS SIGN}", "-").replace(",", ""))


def get_legend_handles(display, title=""):
    """Return the handles of the legends with this title, by label."""
    return {
        text.get_text(): handle
        for legend in display.legends_
        if legend.get_title().get_text() == title
        for text, handle in zip(legend.get_texts(), legend.legend_handles, strict=True)
    }
