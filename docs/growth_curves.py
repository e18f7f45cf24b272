"""Plot the growth table of performance.md, which is the only copy of its timings."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

FEATURE_COUNTS = [10, 100, 1000, 10_000]
#: Matches a table row to plot, and captures its method name and its remaining cells.
ROW_PATTERN = r"^\| `(\w+\.fit|PMFGFilter\.centrality)` \|(.*)$"
SECONDS_PER_UNIT = {"s": 1, "ms": 0.001}

markdown = Path("performance.md").read_text()
_, ax = plt.subplots(figsize=(8, 4.5), layout="constrained")
for method_name, cells in re.findall(ROW_PATTERN, markdown, re.MULTILINE):
    durations = re.findall(r"([\d.]+) (m?s)", cells)
    seconds = [float(value) * SECONDS_PER_UNIT[unit] for value, unit in durations]
    ax.loglog(FEATURE_COUNTS, seconds, "o-", label=method_name, markersize=4)
ax.set(xlabel="number of features", ylabel="time (s)")
ax.legend(frameon=False, fontsize=9)
