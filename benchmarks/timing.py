"""Wall-clock timing of functions and subprocesses."""

import subprocess
import sys
import time

MAX_REPEATS = 7
#: No further repeat starts once the measured calls have taken this long in total.
TIME_BUDGET_SECONDS = 1.5


def time_function(function, *, warm_up=True):
    """Return the minimum time in seconds of up to MAX_REPEATS calls of `function`.

    With `warm_up`, one untimed call comes first, to compile the numba kernels.
    """
    if warm_up:
        function()
    time.sleep(0.1)  # Idle BLAS threads busy-wait briefly, and would occupy a core.
    durations = []
    while len(durations) < MAX_REPEATS and sum(durations) < TIME_BUDGET_SECONDS:
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return min(durations)


def time_subprocess(code, env=None):
    """Run `code` in a new interpreter, and return its time in seconds and stdout."""
    start = time.perf_counter()
    process = subprocess.run(
        [sys.executable, "-c", code],
        env=env,
        check=True,
        stdout=subprocess.PIPE,
        text=True,
    )
    return time.perf_counter() - start, process.stdout
