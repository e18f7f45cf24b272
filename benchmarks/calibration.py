"""The false positive rate and the power of ThresholdFilter's significance tests."""

import warnings

import numpy as np
from scipy import signal, special, stats

from sklearn_corrnet import ThresholdFilter, correlation_matrix

from .reporting import print_header, print_row

MARGINAL_MEASURES = "pearson", "spearman", "kendall"
ALL_MEASURES = *MARGINAL_MEASURES, "partial"
BLOCK_SIZE = 10
N_POWER_RUNS = 40


def make_normal_blocks(rng, n_samples, loading):
    """Sample 100 normal features, where each block of features shares one factor."""
    noise = rng.normal(size=(n_samples, 100))
    factors = rng.normal(size=(n_samples, 100 // BLOCK_SIZE))
    return noise + loading * factors.repeat(BLOCK_SIZE, axis=1)


def make_binary_blocks(rng):
    """Sample 100 Bernoulli(0.02) features, correlated within each block.

    An entry equals its block's factor with probability 0.6, and is otherwise noise.
    """
    factors = rng.random((500, 100 // BLOCK_SIZE)) < 0.02
    is_factor = rng.random((500, 100)) < 0.6
    noise = rng.random((500, 100)) < 0.02
    return np.where(is_factor, factors.repeat(BLOCK_SIZE, axis=1), noise)


def make_autoregressive(rng, coefficient, n_samples=250, n_features=100):
    """Sample independent stationary AR(1) features with unit variance."""
    noise = rng.normal(size=(n_samples + 200, n_features))
    series = signal.lfilter([np.sqrt(1 - coefficient**2)], [1, -coefficient], noise, 0)
    return series[200:]


def make_overlapping_sums(rng):
    """Sample independent features whose rows are sums over a moving window of 20."""
    return signal.lfilter(np.ones(20), [1], rng.normal(size=(520, 100)), 0)[20:]


def make_autoregressive_blocks(rng, coefficient, loading):
    """Sample 100 AR(1) features, where each block of features shares one factor."""
    factors = make_autoregressive(rng, coefficient, n_features=100 // BLOCK_SIZE)
    noise = make_autoregressive(rng, coefficient)
    return noise + loading * factors.repeat(BLOCK_SIZE, axis=1)


def make_sorted_blocks(rng):
    """Sample 100 features in blocks, whose factors are constant for each subject."""
    factors = rng.normal(size=(25, 100 // BLOCK_SIZE))
    # Uncorrelated factors make every edge between two blocks a false one.
    factors = 5 * np.linalg.qr(factors - factors.mean(axis=0)).Q
    subject_means = factors.repeat(10, axis=0).repeat(BLOCK_SIZE, axis=1)
    return rng.normal(size=(250, 100)) + 0.8 * subject_means


def make_sparse(rng, values, density):
    """Replace all but about the fraction ``density`` of ``values`` by 0."""
    return values * (rng.random(values.shape) < density)


#: Generators of independent features, by row label.
NULL_GENERATORS = {
    "normal, 250 rows": lambda rng: rng.normal(size=(250, 100)),
    "normal, 6 rows": lambda rng: rng.normal(size=(6, 100)),
    "Bernoulli(0.02), 250 rows": lambda rng: rng.random((250, 100)) < 0.02,
    "Poisson(0.02), 1,000 rows": lambda rng: rng.poisson(0.02, (1000, 100)),
    "lognormal, 250 rows": lambda rng: rng.lognormal(size=(250, 100)),
    "t(3), 250 rows": lambda rng: rng.standard_t(3, (250, 100)),
    "t(2), 1,000 rows": lambda rng: rng.standard_t(2, (1000, 100)),
    "5% lognormal amounts, 100 rows": lambda rng: make_sparse(
        rng, rng.lognormal(size=(100, 100)), 0.05
    ),
    "1% counts of 1 to 4, 500 rows": lambda rng: make_sparse(
        rng, rng.integers(1, 5, (500, 100)), 0.01
    ),
    "AR(0.3), 250 rows": lambda rng: make_autoregressive(rng, 0.3),
    "AR(0.7), 250 rows": lambda rng: make_autoregressive(rng, 0.7),
    "AR(0.95) plus noise, 250 rows": lambda rng: (
        make_autoregressive(rng, 0.95) + rng.normal(size=(250, 100))
    ),
    "overlapping sums of 20, 500 rows": make_overlapping_sums,
    "runs of rare events, 500 rows": lambda rng: (
        make_autoregressive(rng, 0.9, 500) > 1.8
    ),
    "random walks, 250 rows": lambda rng: rng.normal(size=(250, 100)).cumsum(axis=0),
}
#: Generators of features with a correlation of r within each block, by row label.
BLOCK_GENERATORS = {
    "normal, 20 rows, r = 0.69": lambda rng: make_normal_blocks(rng, 20, 1.5),
    "normal, 50 rows, r = 0.39": lambda rng: make_normal_blocks(rng, 50, 0.8),
    "normal, 500 rows, r = 0.11": lambda rng: make_normal_blocks(rng, 500, 0.35),
    "Bernoulli(0.02), 500 rows, r = 0.36": make_binary_blocks,
    "Bernoulli(0.02) times lognormal, 500 rows": lambda rng: (
        make_binary_blocks(rng) * rng.lognormal(0, 0.5, (500, 100))
    ),
    "AR(0.3), 250 rows, r = 0.2": lambda rng: make_autoregressive_blocks(rng, 0.3, 0.5),
    "AR(0.7), 250 rows, r = 0.39": lambda rng: make_autoregressive_blocks(
        rng, 0.7, 0.8
    ),
    "sorted by 25 subjects, 250 rows, r = 0.39": make_sorted_blocks,
}


def find_filter_edges(X, correlation):
    """Return the source and target indices of the edges that ThresholdFilter keeps."""
    # Random walks trigger the warning about nonstationary features.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        edges = ThresholdFilter(correlation=correlation).fit(X).edges_
    return edges["source"].to_numpy(), edges["target"].to_numpy()


def find_t_test_edges(X):
    """Return the source and target indices of the pairs that a t test rejects.

    The test is on Pearson's r, with the false discovery rate controlled at 5%.
    """
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        matrix = correlation_matrix(X)
    sources, targets = np.nonzero(np.triu(~np.isnan(matrix), 1))
    p_values = special.betainc(len(X) / 2 - 1, 0.5, 1 - matrix[sources, targets] ** 2)
    is_edge = stats.false_discovery_control(p_values) <= 0.05
    return sources[is_edge], targets[is_edge]


def generate_edges_by_test(make_dataset, n_runs, measures):
    """Yield a list of each run's edges for each measure, and then for the t test."""
    datasets = [make_dataset(np.random.default_rng(seed)) for seed in range(n_runs)]
    for measure in measures:
        yield [find_filter_edges(X, measure) for X in datasets]
    yield [find_t_test_edges(X) for X in datasets]


def report_false_positives(options):
    """Print how many runs on independent features find at least one edge."""
    n_runs = 40 if options.quick else 400
    print_header(f"runs of {n_runs} with a false edge", *ALL_MEASURES, "t test")
    for label, make_dataset in NULL_GENERATORS.items():
        if options.is_row_selected(label):
            run_counts = [
                sum(len(sources) > 0 for sources, _ in runs)
                for runs in generate_edges_by_test(make_dataset, n_runs, ALL_MEASURES)
            ]
            print_row(label, *run_counts)


def report_power(options):
    """Print the mean numbers of edges within blocks (true) and between them (false)."""
    title = f"true (false) edges of 450, mean of {N_POWER_RUNS} runs"
    print_header(title, *MARGINAL_MEASURES, "t test")
    for label, make_dataset in BLOCK_GENERATORS.items():
        if not options.is_row_selected(label):
            continue
        cells = []
        for runs in generate_edges_by_test(
            make_dataset, N_POWER_RUNS, MARGINAL_MEASURES
        ):
            source_blocks, target_blocks = np.hstack(runs) // BLOCK_SIZE
            mean_true = np.sum(source_blocks == target_blocks) / N_POWER_RUNS
            mean_false = np.sum(source_blocks != target_blocks) / N_POWER_RUNS
            cells.append(f"{mean_true:.0f} ({mean_false:.0f})")
        print_row(label, *cells)


def run_benchmarks(options):
    """Print the tables of false positives and of power."""
    report_false_positives(options)
    report_power(options)
