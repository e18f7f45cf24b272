"""The command-line options that each benchmark section receives."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Options:
    """The input sizes and the rows to run.

    Attributes
    ----------
    quick : bool
        Whether to use smaller inputs than the published tables do.
    row_pattern : re.Pattern
        A row is run only if its label contains a match.
    skip_baselines : bool
        Whether comparison tables omit the baseline's time and the speedup.
    """

    quick: bool
    row_pattern: re.Pattern
    skip_baselines: bool

    def is_row_selected(self, label):
        """Return whether the row with this label should be run."""
        return self.row_pattern.search(label) is not None
