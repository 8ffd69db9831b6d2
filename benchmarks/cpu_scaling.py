"""How the CPU kernels hold up away from the standard sizes, on more threads, and under gradients.

python -m benchmarks.cpu_scaling
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from functools import partial
from unittest import mock

import numpy as np
import tensorflow as tf

import pyronn_layers as pl
from pyronn_layers import _library

from .measure import Measurement, best_times, measure
from .workloads import standard, updates


def arrays_for(geometry: pl.Geometry, batch: int) -> list[tf.Tensor]:
    return [
        tf.random.normal((batch, *shape))
        for shape in (geometry.volume_shape, geometry.sinogram_shape)
    ]


def pair(geometry: pl.Geometry, batch: int = 1, channels: bool = False) -> list[Measurement]:
    volume, sinogram = arrays_for(geometry, batch)
    calls: list[Callable[[], object]] = [
        lambda: pl.project(volume, geometry),
        lambda: pl.backproject(sinogram, geometry),
    ]
    if channels:
        volume, sinogram = (
            tf.experimental.numpy.moveaxis(x, 0, -1)[None] for x in (volume, sinogram)
        )
        layers = pl.layers.Projection(geometry), pl.layers.Backprojection(geometry)
        calls = [lambda: layers[0](volume), lambda: layers[1](sinogram)]
    return [measure(call, 0.5)._replace(result=None) for call in calls]


def shapes() -> None:
    print(
        "| work | GUPS, project / backproject | peak MiB | input + output, MiB |\n|---|--:|--:|--:|"
    )
    rows = [(f"fan, batch {batch}", standard("fan"), batch) for batch in (1, 2, 3, 5, 16, 17)]
    rows += [("fan, 16 channels last", standard("fan"), 16)]
    for kind, odd, large in (
        ("fan", (509, 701, 777), (1104, 1550, 1656)),
        ("cone", (253, 91, 371), (456, 160, 684)),
    ):
        rows += [("cone", standard(kind), 1)] if kind == "cone" else []
        for pitch in (0.5, 2):
            bins = round(standard(kind).detector_shape[0] / pitch)
            rows.append((f"{kind}, pitch {pitch}", standard(kind, pitch=pitch), 1))
            rows.append(
                (f"{kind}, pitch {pitch}, {bins} bins", standard(kind, pitch=pitch, bins=bins), 1)
            )
        for name, (size, views, bins) in (("odd sizes", odd), ("ten times the work", large)):
            rows.append((f"{kind}, {name}", standard(kind, size=size, views=views, bins=bins), 1))
    for name, geometry, batch in rows:
        runs = pair(geometry, batch, "channels" in name)
        rates = " / ".join(f"{updates(geometry, batch) / run.seconds / 1e9:.1f}" for run in runs)
        arrays = batch * (np.prod(geometry.volume_shape) + np.prod(geometry.sinogram_shape)) / 2**18
        print(
            f"| {name} | {rates} | {max(run.peak_mib for run in runs):.0f} | {arrays:.0f} |",
            flush=True,
        )


def gradient_of(call: Callable[[], tf.Tensor], source: tf.Tensor) -> Callable[[], object]:
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(source)
        result = call()
    upstream = tf.random.normal(result.shape)
    return lambda: tape.gradient(result, source, upstream)


def on_one_thread(call: Callable[[], object]) -> None:
    with mock.patch.object(
        _library, "follow_thread_setting", lambda: _library.exports.pyronn_set_thread_limit(1)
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

    def over(slow: Callable[[], object], fast: Callable[[], object]) -> float:
        times = best_times([slow, fast], 6)
        return times[0] / times[1]

    threads = [over(partial(on_one_thread, call), call) for call in (project, backproject)]
    by_data = over(gradient_of(fbp, sinogram), fbp)
    by_geometry = [
        over(gradient_of(partial(call.func, call.args[0], learnable), offset), call)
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
