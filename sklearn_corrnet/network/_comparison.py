"""The table of the edges in which two networks agree and differ."""

import numpy as np
import pandas as pd

from ..structure._structure import Structure, align_structures
from ..utils._dataframes import format_names
from ..utils._pair_index import unravel_pair_index


def tabulate_edge_changes(a: Structure, b: Structure) -> pd.DataFrame:
    """Build the table of ``compare_networks``, indexed by flat pair index.

    The indices refer to the features of ``align_structures([a, b])``.
    """
    aligned = align_structures([a, b])
    names = aligned[0].names
    is_common = names.isin(a.names) & names.isin(b.names)
    if not is_common.any():
        raise ValueError(
            "The networks a and b must have a feature in common; got "
            f"{format_names(a.names.tolist())} in a, and "
            f"{format_names(b.names.tolist())} in b."
        )
    correlations_a, correlations_b = (
        pd.Series(network.correlation, network.codes)[
            is_common[network.source] & is_common[network.target]
        ]
        for network in (structure.require_network() for structure in aligned)
    )
    pair_indices = correlations_a.index.union(correlations_b.index, sort=False)
    source, target = unravel_pair_index(pair_indices.to_numpy(), len(names))
    flat_names = names.to_flat_index()
    is_in_a = pair_indices.isin(correlations_a.index)
    is_in_b = pair_indices.isin(correlations_b.index)
    return pd.DataFrame(
        {
            "source": flat_names.take(source),
            "target": flat_names.take(target),
            "correlation_a": correlations_a.reindex(pair_indices).to_numpy(),
            "correlation_b": correlations_b.reindex(pair_indices).to_numpy(),
            "status": np.where(is_in_a, np.where(is_in_b, "kept", "lost"), "gained"),
        },
        index=pair_indices,
    )
