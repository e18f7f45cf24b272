"""Output of benchmark results as Markdown tables."""

from .timing import time_function


def format_duration(seconds):
    """Format a duration in s or ms, with three significant digits."""
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def print_header(*column_names):
    """Start a Markdown table with these columns."""
    print()
    print_row(*column_names)
    print_row(*["---"] * len(column_names))


def print_row(*cells):
    """Print one row of a Markdown table."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_comparison_header():
    """Start a table for the rows that `run_comparison` prints."""
    print_header("benchmark", "baseline", "time", "baseline time", "speedup")


def run_comparison(options, label, function, baseline_name, baseline_function):
    """Time `function` and its baseline and print a row, if `options` selects it."""
    if not options.is_row_selected(label):
        return
    seconds = time_function(function)
    baseline_seconds = None
    if not options.skip_baselines:
        baseline_seconds = time_function(baseline_function, warm_up=False)
    print_timing_row(label, baseline_name, seconds, baseline_seconds)


def print_timing_row(label, baseline_name, seconds, baseline_seconds):
    """Print a row of a comparison table. `baseline_seconds` may be None."""
    baseline_cells = "", ""
    if baseline_seconds is not None:
        speedup = baseline_seconds / seconds
        baseline_cells = (
            format_duration(baseline_seconds),
            f"{speedup:,.0f}x" if speedup >= 100 else f"{speedup:.3g}x",
        )
    print_row(label, baseline_name, format_duration(seconds), *baseline_cells)
