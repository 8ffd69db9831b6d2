"""This module writes a geometry's `repr`."""

from __future__ import annotations

from .. import tensors
from ..shapes import show
from . import parameters
from .scan import Scan


def describe(class_name: str, scan: Scan) -> str:
    builder = "" if scan.form == "angles" else f".from_{scan.form}"
    lines = {
        name: f"    {name}={_summary(scan, name)},\n"
        for name in scan.parameters
        if name not in parameters.ONLY_3D or scan.states(name)
    }
    moves = "".join(lines.pop(name, "") for name in parameters.MOTION)
    still = f"{class_name}{builder}(\n{''.join(lines.values())})"
    return f"{still}.moved(\n{moves})" if moves else still


def _summary(scan: Scan, name: str) -> str:
    value = scan.parameters[name]
    if name in parameters.STATIC:
        return repr(value)
    shape = show(tensors.static_shape(name, value))
    if name in scan.tensors:
        return f"<{'fixed' if name in scan.frozen else 'learnable'} {shape}>"
    if value.size <= 6:
        return repr(value.tolist())
    return f"<{shape} from {value.min():.6g} to {value.max():.6g}>"
