"""These decorators cache results about a scan for as long as the scan lives."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def once(function: F) -> F:
    """Call `function(scan, *options)` once for each scan and options, and keep the result.

    The result must not refer to the scan, which it would keep alive.
    """
    results: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()

    @functools.wraps(function)
    def call(scan: Any, *options: Any) -> Any:
        scan = scan.original or scan
        known = results.setdefault(scan, {})
        if options not in known:
            known[options] = function(scan, *options)
        return known[options]

    return cast(F, call)


def once_if_constant(function: F) -> F:
    """Cache like `once`, but call the function every time for a scan that holds tensors."""
    remembering = once(function)

    @functools.wraps(function)
    def call(scan: Any, *options: Any) -> Any:
        return (remembering if scan.is_constant else function)(scan, *options)

    return cast(F, call)
