"""Leaves out the doctests and tests that import a framework which is not installed.

The scripts that made the stored files share their names, and hold no tests.
"""

import importlib.util

collect_ignore = ["tests/fixtures"] + [
    path
    for name in ("jax", "tensorflow", "torch")
    if importlib.util.find_spec(name) is None
    for path in (f"pyronn_layers/{name}", f"tests/{name}", f"tests/conformance/fronts/{name}.py")
]
