"""Content hashes of user-defined code, as it is redefined in a notebook."""

import numpy as np
import pytest

from sklearn_corrnet.utils._digest import compute_digest

IMPORTS = """
import dataclasses, functools, types
import numpy as np
from sklearn.metrics import r2_score
from sklearn_corrnet import BaseCorrelation
"""
# Each source defines `measure`, whose behavior depends on VALUE.
SOURCES = {
    "constant": "def measure(x, y): return x ** VALUE",
    "default": "def measure(x, y, power=VALUE): return x ** power",
    "global": "power = VALUE\ndef measure(x, y): return x ** power",
    "array": "w = np.full(2, VALUE)\ndef measure(x, y): return sum(w * v for v in x)",
    "helper": "def f(x): return VALUE * f(x)\ndef measure(x, y): return f(x)",
    "closure": "measure = (lambda power: lambda x, y: x ** power)(VALUE)",
    "partial": "measure = functools.partial(r2_score, force_finite=VALUE > 1)",
    "wrapper": "measure = functools.wraps(r2_score)(lambda x, y: VALUE)",
    "module": """
helpers = types.ModuleType("helpers")
helpers.power = VALUE
def measure(x, y): return x ** helpers.power""",
    "class attribute": """
class Measure(BaseCorrelation):
    power: int = VALUE
    def tile(self, X, rows, columns): return super().tile(X) ** self.power
measure = Measure()""",
    "inherited method": """
class Base:
    @staticmethod
    def get_power(): return VALUE
@dataclasses.dataclass
class Measure(Base):
    scale: float = 1.0
measure = Measure()""",
}


def compute_source_digest(source, value):
    """Run `source` as a notebook cell, and return the digest of its `measure`."""
    namespace = {"__name__": "__main__"}
    exec(IMPORTS + source.replace("VALUE", str(value)), namespace)
    return compute_digest(namespace["measure"])


@pytest.mark.parametrize("name", SOURCES)
def test_digest_changes_only_with_the_definition(name):
    first, repeated, changed = (
        compute_source_digest(SOURCES[name], value) for value in (1, 1, 2)
    )
    assert first == repeated != changed


def test_digest_covers_every_batch_of_a_large_array():
    array = np.zeros(2**20)
    digests = {compute_digest(array)}
    for index in 0, 2**19, -1:
        array[index] = 1
        digests.add(compute_digest(array))
    assert len(digests) == 4


def test_digest_distinguishes_array_layouts():
    array = np.arange(6.0).reshape(2, 3)
    arrays = array, array.T, array.reshape(3, 2), array.view(np.int64), array[:, ::2]
    assert len({compute_digest(value) for value in arrays}) == len(arrays)
    assert compute_digest(array.copy()) == compute_digest(array)
