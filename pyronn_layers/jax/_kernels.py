"""XLA calls the native kernels here, on one device or with the batch shared among several."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.custom_partitioning import custom_partitioning
from jax.sharding import NamedSharding, PartitionSpec

from .._core.kernels import Operator, Settings
from .._native import xla

for _platform, _handler in xla.handlers().items():
    jax.ffi.register_ffi_target(xla.TARGET, jax.ffi.pycapsule(_handler), platform=_platform)


@dataclasses.dataclass(frozen=True)
class FixedVectors:
    """These vectors are compiled into a call, and so stay on the host. Equal ones share a call."""

    shape: tuple[int, ...]
    content: bytes = dataclasses.field(repr=False)

    @classmethod
    def of(cls, vectors: np.ndarray) -> FixedVectors:
        return cls(vectors.shape, np.asarray(vectors, np.float64).tobytes())

    def array(self) -> np.ndarray:
        return np.frombuffer(self.content).reshape(self.shape)


def bits_of(vectors: Any) -> Any:
    """Float64 vectors as pairs of uint32, which JAX passes on whole in 32-bit mode too."""
    if isinstance(vectors, np.ndarray):
        return np.ascontiguousarray(vectors, np.float64)[..., None].view(np.uint32)
    return jax.lax.bitcast_convert_type(vectors, np.uint32)  # Bits stay as they are.


def run_operator(
    data: Any,
    bits: Any = None,
    *,
    operator: Operator,
    settings: Settings,
    fixed: FixedVectors | None = None,
) -> jax.Array:
    """The vectors come either as `bits` or as `fixed`."""
    if fixed and fixed.shape[0] > 1 and jax.device_count() > 1:
        bits, fixed = bits_of(fixed.array()), None  # each device needs those of its own items
    attributes = xla.attributes(operator.value, settings, fixed.array() if fixed else None)
    item = operator.output_item((fixed or bits).shape[1], settings)

    def call(data: Any, *bits: Any) -> Any:
        result = jax.ShapeDtypeStruct((data.shape[0], *item), np.float32)
        return jax.ffi.ffi_call(xla.TARGET, result)(data, *bits, **attributes)

    return _on_each_device(call, [data] if fixed else [data, bits], like=0)


def geometry_gradient(volume: Any, sinogram: Any, bits: Any, pair: str, settings: Settings) -> Any:
    """Return the float64 gradient of `<sinogram, A volume>` with respect to the vectors."""

    def call(volume: Any, sinogram: Any, bits: Any) -> Any:
        result = jax.ShapeDtypeStruct(bits.shape, np.uint32)
        attributes = xla.attributes(f"{pair}_gradient", settings)
        return jax.ffi.ffi_call(xla.TARGET, result)(volume, sinogram, bits, **attributes)

    # Items that share a geometry may lie on different devices, so there each gets a copy.
    copies = max(len(volume) // max(len(bits), 1), 1) if jax.device_count() > 1 else 1
    sums = _on_each_device(call, [volume, sinogram, jnp.repeat(bits, copies, 0)], like=2)
    sums = jax.lax.bitcast_convert_type(sums, np.float64)
    return sums.reshape(len(bits), copies, *sums.shape[1:]).sum(1)


def _on_each_device(call: Callable[..., Any], operands: Sequence[Any], like: int) -> Any:
    """Let XLA cut a call along the first axis of each operand, where that is longer than 1.

    It would otherwise gather the whole batch on every device. The result is cut as operand `like`.
    """
    if jax.device_count() == 1:
        return call(*operands)
    sizes = [operand.shape[0] for operand in operands]
    is_cut = [size > 1 or index == like for index, size in enumerate(sizes)]
    parts = math.gcd(*(size for size, cut in zip(sizes, is_cut, strict=True) if cut))
    if parts < 2:
        return call(*operands)

    def partition(mesh: Any, given: Sequence[Any], result: Any) -> tuple[Any, ...]:
        specs = (getattr(operand.sharding, "spec", None) for operand in given)
        axes = next((spec[0] for spec in specs if spec and spec[0]), None)
        names = (axes,) if isinstance(axes, str) else axes or ()
        if parts % math.prod(mesh.shape[name] for name in names):
            axes = None
        shardings = [NamedSharding(mesh, PartitionSpec(axes if cut else None)) for cut in is_cut]
        return mesh, call, shardings[like], tuple(shardings)

    # In Shardy's notation, as in einsum's, axes with the same name are cut alike.
    def axis_names(index: int, prefix: str) -> str:
        first = "batch" if sizes[index] == sizes[0] else f"{prefix}_0"
        return " ".join([first, *(f"{prefix}_{axis}" for axis in range(1, operands[index].ndim))])

    rule = ", ".join(axis_names(index, f"in{index}") for index in range(len(operands)))
    partitioned = custom_partitioning(call)
    partitioned.def_partition(
        partition,
        infer_sharding_from_operands=lambda *given: partition(*given)[2],
        sharding_rule=f"{rule} -> {axis_names(like, 'out')}",
    )
    return partitioned(*operands)
