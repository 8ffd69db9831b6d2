"""Geometries as JSON dictionaries."""

from __future__ import annotations

import reprlib
from typing import Any

from .. import _checks
from . import parameters
from .base import G, Geometry
from .beams import ConeBeam, FanBeam, ParallelBeam

FORMAT_VERSION = 1
_KINDS = {kind.__name__: kind for kind in (ParallelBeam, FanBeam, ConeBeam)}


def to_config(geometry: Geometry) -> dict[str, Any]:
    arguments = {}
    for name, value in geometry._parameters.items():
        if name in parameters.STATIC:
            arguments[name] = value if isinstance(value, str) else list(value)
        elif (now := _checks.current_value(value)) is not None:
            arguments[name] = now.tolist()
        else:
            raise ValueError(f"{name} must have a value to be saved, got a symbolic tensor")
    kind = next(name for name, kind in _KINDS.items() if isinstance(geometry, kind))
    return {"format_version": FORMAT_VERSION, "kind": kind, "arguments": arguments}


def from_config(expected: type[G], config: Any) -> G:
    if not isinstance(config, dict) or not {"format_version"} <= config.keys():
        raise ValueError(
            f"config must be a dictionary from get_config(), got {reprlib.repr(config)}"
        )
    if config["format_version"] != FORMAT_VERSION:
        raise ValueError(
            f"config must have format_version {FORMAT_VERSION}, got {config['format_version']!r}; "
            "if a newer release wrote it, upgrade pyronn-layers"
        )
    fitting = [name for name, kind in _KINDS.items() if issubclass(kind, expected)]
    kind: Any = _KINDS[_checks.choice("config's kind", config.get("kind"), fitting)]
    arguments = config.get("arguments")
    if not isinstance(arguments, dict):
        raise ValueError(f"config's arguments must be a dictionary, got {reprlib.repr(arguments)}")
    form = next((name for name in parameters.FORMS if name in arguments), "angles")
    still = dict(arguments)
    moves = {name: still.pop(name) for name in parameters.MOTION if name in arguments}
    try:
        geometry = getattr(kind, f"from_{form}", kind)(**still)
    except TypeError as error:
        raise ValueError(f"config's arguments must build a {kind.__name__}: {error}") from error
    return geometry.moved(**moves) if moves else geometry
