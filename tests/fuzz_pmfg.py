"""Compare the PMFG with the naive algorithm on many graphs, with bounds checks on.

Usage: python -m tests.fuzz_pmfg [n_graphs]

Add each case that it prints to a test in network/test_pmfg.py.
"""

import os
import sys
import tempfile


def count_mismatches(n_graphs):
    """Print each random graph whose two PMFGs differ, and return their number."""
    # Imported here because numba reads its environment variables on import.
    import numpy as np

    from .network.test_pmfg import compute_pmfg_in_small_rounds
    from .references import compute_naive_pmfg
    from .strategies import DISTANCE_GENERATORS, make_random_distances

    generator_names = list(DISTANCE_GENERATORS)
    n_mismatches = 0
    for seed in range(n_graphs):
        rng = np.random.default_rng(seed)
        n_nodes = int(rng.integers(1, 160 if seed % 101 == 0 else 50))
        generator_name = generator_names[seed % len(generator_names)]
        min_candidates = int(rng.choice([3, n_nodes, 4 * n_nodes, 2048]))
        distances = make_random_distances(generator_name, n_nodes, seed)
        actual = compute_pmfg_in_small_rounds(distances, min_candidates)
        if actual != compute_naive_pmfg(distances):
            n_mismatches += 1
            case = f"{generator_name=}, {n_nodes=}, {seed=}, {min_candidates=}"
            print(f"mismatch: {case}", flush=True)
    print(f"{n_graphs} graphs, {n_mismatches} mismatches")
    return n_mismatches


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ.update(NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=cache_directory)
        sys.exit(count_mismatches(int(sys.argv[1]) if sys.argv[1:] else 100_000) > 0)
