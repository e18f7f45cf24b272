"""Helpers that run the Python snippets of a Markdown page."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def extract_snippets(page):
    """Return a page's Python snippets, padded so that their line numbers match it."""
    text = page.read_text("utf-8")
    return [
        "\n" * text.count("\n", 0, match.start(1)) + match[1]
        for match in re.finditer(r"^```python\n(.*?)^```", text, re.M | re.S)
    ]


def run_page(page, snippet_slice=slice(None)):
    """Run a page's snippets, and return their namespace.

    A line such as ``len(edges)  # -> 84`` is turned into an assertion.
    """
    namespace = {"__name__": "__main__", "_assert_result": _assert_result}
    for snippet in extract_snippets(page)[snippet_slice]:
        source = re.sub(
            r"^(\S.*?)  # -> (.*)$", r"_assert_result((\1), (\2))", snippet, flags=re.M
        )
        exec(compile(source, str(page), "exec"), namespace)
    return namespace


def _assert_result(actual, expected):
    assert actual == expected, f"The page documents {expected!r}; got {actual!r}."
