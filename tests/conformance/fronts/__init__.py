"""One adapter for each front. An adapter is a module with these names:

pl                                   the front
tensor(array), numpy(tensor)         conversions that keep the type of the numbers
is_tensor(value)
compiled(function)                   the function in the framework's graph or compiler
compiles_loops                       optional: False if that would unroll a solver's loop
vjp(function, arguments, upstream)   the gradient by each argument, as tensors; None without one
jvp(function, argument, tangent)     the forward-mode derivative, as a tensor
"""

import importlib
import importlib.util
import os
import pkgutil

import numpy as np
import pytest


def installed():
    """The names of those that can run here, or of those that PYRONN_FRONTS lists."""
    if chosen := os.environ.get("PYRONN_FRONTS"):
        return chosen.split(",")
    names = [module.name for module in pkgutil.iter_modules(__path__)]
    off = "tensorflow" * (os.environ.get("PYRONN_TENSORFLOW") == "0")
    return [name for name in names if name != off and importlib.util.find_spec(name)]


# This decorates a long test of the mathematics that all fronts share. It runs on NumPy with the
# quick tests, and on the other fronts with the slow ones.
slow_but_on_numpy = pytest.mark.parametrize(
    "front",
    [pytest.param(name, marks=[pytest.mark.slow] * (name != "numpy")) for name in installed()],
    indirect=True,
)


def adapter(name):
    return importlib.import_module(f"{__name__}.{name}")


class OnArrays:
    """A front whose functions take and give NumPy arrays, which pass through its own tensors."""

    def __init__(self, front):
        self._front = front

    def __getattr__(self, name):
        front, member = self._front, getattr(self._front.pl, name)
        if isinstance(member, type) or not callable(member):
            return member

        def convert(value):
            is_data = type(value) is np.ndarray and value.dtype in (np.float32, np.float64)
            return front.tensor(value) if is_data else value

        def call(*arguments, **options):
            result = member(*map(convert, arguments), **{n: convert(x) for n, x in options.items()})
            return front.numpy(result) if front.is_tensor(result) else result

        return call
