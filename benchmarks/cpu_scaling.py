"""How the CPU kernels hold up away from the standard sizes, on more threads, and under gradients.

python -m benchmarks.cpu_scaling
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from unittest import mock

import numpy as np
import tensorflow as tf

import pyronn_layers as pl
from pyronn_layers._tensorflow import library

from .measure import measure, time_over
from .workloads import standard, updates

Call = Callable[[], object]


def arrays_for(geometry: pl.Geometry, batch: int) -> list[tf.Tensor]:
    return [
        tf.random.normal((batch, *shape))
        for shape in (geometry.volume_shape, geometry.sinogram_shape)
    ]


def pair(geometry: pl.Geometry, batch: int = 1, channels: bool = False) -> list[Call]:
    """`project` and `backproject`."""
    volume, sinogram = arrays_for(geometry, batch)
    if not channels:
        return [partial(pl.project, volume, geometry), partial(pl.backproject, sinogram, geometry)]
    volume, sinogram = (tf.experimental.numpy.moveaxis(x, 0, -1)[None] for x in (volume, sinogram))
    return [
        partial(pl.layers.Projection(geometry), volume),
        partial(pl.layers.Backprojection(geometry), sinogram),
    ]


def variations() -> Iterator[tuple[str, str, pl.Geometry, int]]:
    """The kind of the standard row, what differs from it, the scan and the batch."""
    for batch in (2, 3, 5, 16, 17):
        yield "fan", f"batch {batch}", standard("fan"), batch
    yield "fan", "16 channels last", standard("fan"), 16
    for kind, odd, large in (
        ("fan", (509, 701, 777), (1104, 1550, 1656)),
        ("cone", (253, 91, 371), (456, 160, 684)),
    ):
        for pixel in (0.5, 2):
            bins = round(standard(kind).detector_shape[0] / pixel)
            for name, more in (
                (f"pixel {pixel}", {}),
                (f"pixel {pixel}, {bins} bins", {"bins": bins}),
            ):
                yield kind, name, standard(kind, pixel=pixel, **more).replace(rays_per_pixel=1), 1
        for name, (size, views, bins) in (("odd sizes", odd), ("ten times the work", large)):
            yield kind, name, standard(kind, size=size, views=views, bins=bins), 1


def shapes() -> None:
    print(
        "| work | rate over one standard image's, `project` / `backproject` | peak MiB "
        "| input + output, MiB |\n|---|--:|--:|--:|"
    )
    for kind, name, geometry, batch in variations():
        calls = pair(geometry, batch, "channels" in name)
        peak = max(measure(call, 0).peak_mib for call in calls)
        work = updates(geometry, batch) / updates(standard(kind), 1)
        rates = " / ".join(
            f"{work * time_over(usual, call):.2f}"
            for usual, call in zip(pair(standard(kind)), calls, strict=True)
        )
        arrays = batch * (np.prod(geometry.volume_shape) + np.prod(geometry.sinogram_shape)) / 2**18
        print(f"| {kind}, {name} | {rates} | {peak:.0f} | {arrays:.0f} |", flush=True)


def gradient_of(call: Callable[[], tf.Tensor], source: tf.Tensor) -> Call:
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(source)
        result = call()
    upstream = tf.random.normal(result.shape)
    return lambda: tape.gradient(result, source, upstream)


def on_one_thread(call: Call) -> None:
    with mock.patch.object(
        library, "follow_thread_setting", lambda: library.exports.pyronn_set_thread_limit(1)
    ):
        call()


def ratios_of(kind: str, batch: int) -> str:
    geometry = standard(kind)
    volume, sinogram = arrays_for(geometry, batch)
    offset = tf.Variable(0.0)
    learnable = geometry.replace(volume_offset=offset)
    project = partial(pl.project, volume, geometry)
    backproject = partial(pl.backproject, sinogram, geometry)
    fbp = partial(pl.fbp, sinogram, geometry)

    threads = [time_over(partial(on_one_thread, call), call) for call in (project, backproject)]
    by_data = time_over(gradient_of(fbp, sinogram), fbp)
    by_geometry = [
        time_over(gradient_of(partial(call.func, call.args[0], learnable), offset), call)
        for call in (project, fbp)
    ]
    return "{:.2f} / {:.2f} | {:.1f} | {:.1f} / {:.1f}".format(*threads, by_data, *by_geometry)


def ratios() -> None:
    print(
        "| work | all threads over one, project / backproject | gradient of `fbp` over `fbp` "
        "| geometry gradient over the call, `project` / `fbp` |\n|---|--:|--:|--:|"
    )
    for kind, batch in (
        ("parallel", 1),
        ("fan", 1),
        ("fan", 16),
        ("slices", 1),
        ("cone", 1),
        ("tilted", 1),
    ):
        print(f"| {kind}, batch {batch} | {ratios_of(kind, batch)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=["shapes", "ratios"])
    only = parser.parse_args().only
    for table in (shapes, ratios):
        if only in (None, table.__name__):
            table()
            print()


if __name__ == "__main__":
    main()
