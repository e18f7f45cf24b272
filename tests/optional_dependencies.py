"""Imports of the packages in the `reference` extra, which need a compiler."""

import os
from importlib import import_module

import pytest


def import_or_skip(module_name):
    """Import a module. If it is missing, skip the test, or fail it if CI is set."""
    if os.environ.get("CI"):
        return import_module(module_name)
    return pytest.importorskip(module_name)
