"""This module writes geometries as JSON dictionaries, and reads those of every release."""

from __future__ import annotations

import reprlib
from typing import Any

import numpy as np

from .. import checks, tensors
from ..algebra import norm
from ..arrays import NUMPY
from . import parameters, views
from .scan import Scan

FORMAT_VERSION = 2


def write_config(scan: Scan) -> dict[str, Any]:
    arguments = {}
    for name, value in scan.parameters.items():
        if name in parameters.ONLY_3D and not scan.states(name):
            continue
        if name in parameters.STATIC:
            arguments[name] = list(value) if isinstance(value, tuple) else value
        elif (now := tensors.current_value(value)) is not None:
            arguments[name] = now.tolist()
        else:
            raise ValueError(f"{name} must have a value to be saved, got a symbolic tensor")
    return {"format_version": FORMAT_VERSION, "kind": scan.kind, "arguments": arguments}


def read_config(config: Any, classes: dict[str, Any]) -> Any:
    """Return the geometry that a config describes. `classes` maps kinds to classes."""
    if not isinstance(config, dict) or "format_version" not in config:
        raise ValueError(
            f"config must be a dictionary from get_config(), got {reprlib.repr(config)}"
        )
    version = config["format_version"]
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"config must have a format_version from 1 to {FORMAT_VERSION}, got {version!r}; "
            "if a newer release wrote it, upgrade pyronn-layers"
        )
    kind = checks.choice("config's kind", config.get("kind"), classes)
    arguments = config.get("arguments")
    if not isinstance(arguments, dict):
        raise ValueError(f"config's arguments must be a dictionary, got {reprlib.repr(arguments)}")
    form = next((name for name in parameters.FORMS if name in arguments), "angles")
    still = dict(arguments)
    moves = {name: still.pop(name) for name in parameters.MOTION if name in arguments}
    try:
        geometry = getattr(classes[kind], f"from_{form}", classes[kind])(**still)
    except TypeError as error:
        raise ValueError(f"config's arguments must build a {kind}: {error}") from error
    geometry = geometry.moved(**moves) if moves else geometry
    changes = migrated(geometry._scan, arguments, version)
    return geometry.replace(**changes) if changes else geometry


def migrated(scan: Scan, arguments: dict[str, Any], version: int) -> dict[str, Any]:
    """Return the changes that give a scan from stored arguments the values that it had then.

    In format 1, a pixel had one ray unless `rays_per_pixel` was given. There "auto" meant the
    fewest whole rays that lay at most 1.04 voxels apart at the volume's centre.
    """
    if version > 1 or scan.parameters["rays_per_pixel"] != "auto":
        return {}
    if arguments.get("rays_per_pixel") is None:
        return {"rays_per_pixel": 1}
    vectors = scan.snapshot().op_vectors()
    steps = views.ray_steps(NUMPY, vectors, np.zeros(3), scan.is_cone, scan.is_curved)
    widths = np.array([norm(NUMPY, step / vectors[..., 4, :]).max() for step in steps])
    (rows, columns), slices = scan.settings.detector_shape, scan.settings.volume_shape[0]
    widths *= [rows > 1 and slices > 1, columns > 1]
    counts = np.clip(np.ceil(widths / 1.04), 1, parameters.MOST_RAYS).astype(int)
    return {"rays_per_pixel": tuple(counts[3 - scan.ndim :].tolist())}
