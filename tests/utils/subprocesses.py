"""Running Python code in a new interpreter."""

import subprocess
import sys


def run_python(script, **options):
    """Run `script` in a new process, assert that it succeeds, and return its stdout."""
    process = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, **options
    )
    assert process.returncode == 0, process.stderr
    return process.stdout
