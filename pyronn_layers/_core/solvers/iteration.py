"""This module runs a solver's loop, with early stopping, callbacks and checkpoints."""

from __future__ import annotations

import itertools
import numbers
import reprlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from .. import checks
from .. import progress as bars
from ..arrays import Array
from ..backend import Backend
from .problem import Inputs, Problem
from .products import dot, per_item, squared_norm

State = TypeVar("State")
Callback = Callable[[int, Array, Array], Any]


def repeat(
    backend: Backend,
    label: str,
    step: Callable[[State], State],
    state: State,
    iterations: int,
    progress: bool,
    goes_on: Callable[[State], Array] | None = None,
) -> State:
    """Run `Backend.loop` with an optional progress bar."""
    count = checks.integer("iterations", iterations, 0)
    if progress is True and not backend.is_eager():
        raise ValueError("progress must be False inside a tf.function or other graph, got True")
    with bars.counting(label, count, progress) as advance:

        def advancing(before: State) -> State:
            after = step(before)
            advance()
            return after

        return backend.loop(advancing, state, count, goes_on)


class _Watched(NamedTuple):
    """This is a solver's state and each item's result, which freezes once it has converged."""

    state: Any
    result: Array
    active: Array  # 1 or 0


class Schedule:
    """A schedule checks and applies `iterations`, `tolerance`, `callback` and `progress`."""

    def __init__(
        self,
        problem: Problem,
        label: str,
        iterations: int,
        tolerance: Any = None,
        callback: Callback | None = None,
        progress: bool = False,
    ) -> None:
        expected = "tolerance must be a number from 0 to 1, or None"
        if isinstance(tolerance, bool) or not isinstance(tolerance, (numbers.Real, type(None))):
            raise TypeError(f"{expected}, got {reprlib.repr(tolerance)}")
        if tolerance is not None and not 0 <= float(tolerance) < 1:
            raise ValueError(f"{expected}, got {tolerance}")
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function or None, got {reprlib.repr(callback)}")
        if callback is not None and not problem.xp.is_eager():
            raise ValueError("callback must be None inside a tf.function or other graph, got one")
        self._problem, self._label, self._progress = problem, label, progress
        self._iterations = checks.integer("iterations", iterations, 0)
        self._tolerance, self._callback = float(tolerance or 0), callback
        self._counter = itertools.count(1)

    def run(self, iterate: Callable[[Problem, Any, Any], Any], constants: Any, state: Any) -> Array:
        """Repeat `state = iterate(problem, constants, state)`, and return the cropped `state[0]`.

        A gradient keeps each iteration's state, and computes the rest again.
        """
        problem, xp = self._problem, self._problem.xp
        inputs, ndim = problem.inputs(), problem.scan.ndim

        def on_copies(inputs: Inputs, constants: Any, state: Any) -> Any:
            return iterate(problem.using(inputs), constants, state)

        def plain_step(state: Any) -> Any:
            state = xp.checkpoint(on_copies, inputs, constants, state)
            self._report(state[0])
            return state

        def watched_step(before: _Watched) -> _Watched:
            state = xp.checkpoint(on_copies, inputs, constants, before.state)
            result = xp.where(before.active > 0, state[0], before.result)
            self._report(result)
            now = problem.crop(xp.stop_gradient(result))
            change = now - problem.crop(xp.stop_gradient(before.result))
            moves = dot(xp, change, change, ndim) > self._tolerance**2 * dot(xp, now, now, ndim)
            return _Watched(state, result, xp.float32(moves))

        def any_is_active(watched: _Watched) -> Array:
            return xp.sum(watched.active) > 0

        schedule = self._iterations, self._progress
        if not self._tolerance:
            return problem.crop(repeat(xp, self._label, plain_step, state, *schedule)[0])
        all_items = xp.ones_like(state[0][(..., *[slice(1)] * ndim)])
        start = _Watched(state, state[0], all_items)
        last = repeat(xp, self._label, watched_step, start, *schedule, any_is_active)
        return problem.crop(last.result)

    def _report(self, volume: Array) -> None:
        if self._callback is not None:
            problem, xp = self._problem, self._problem.xp
            square = squared_norm(problem.system, problem.residual(volume), problem.weights)
            if problem.weight_unit is not None:
                square = square * xp.float64(problem.weight_unit)
            norm = per_item(xp, xp.sqrt(square), problem.scan.ndim)
            self._callback(next(self._counter), problem.crop(volume), norm)
