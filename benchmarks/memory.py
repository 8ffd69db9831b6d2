"""The extra peak memory of calls on the CPU, against their bounds. It needs Linux.

    python -m benchmarks.memory [--only fbp] [--fronts eager graph]

The extra peak is the growth of the process's resident memory, less the result. It is that of a
first call, which plans for its geometry and optimises its graph. Each figure comes from a process
of its own, since an allocator keeps what it once had. A figure over its bound is in bold, with
the count of TensorFlow's allocator in brackets, and makes the exit status 1.
"""

from __future__ import annotations

import argparse
import functools
import importlib.util
import math
import multiprocessing
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import pyronn_layers.numpy as pl
from pyronn_layers._core.heap import return_freed_memory

from .measure import measure
from .memory_fronts import FRONTS, Front

MIB = 2**20
ALLOWANCE = 128  # MiB, beside the sinogram and two volumes
ITERATIONS, KEPT = 10, 4  # a gradient may keep so many volumes and sinograms for each iteration
Call = Callable[[Front, Any, Any], Any]  # of a front, the data and the geometry
Fronts = dict[str, Front]


class Taken(NamedTuple):
    peak: float
    in_use: float  # the same by the count of TensorFlow's allocator, without the gaps in its pool
    seconds: float


class Row(NamedTuple):
    name: str
    bound: float
    taken: dict[str, Taken]


def mib(*shape: int) -> float:
    return 4 * math.prod(shape) / MIB


def circular(volume: tuple[int, ...], views: int, pixels: Any, **options: Any) -> Any:
    """A fan or a cone whose detector just covers the volume."""
    return (pl.FanBeam if len(volume) == 2 else pl.ConeBeam)(
        volume_shape=volume,
        detector_shape=pixels,
        detector_spacing=2.2 * volume[-1] / np.ravel(pixels)[-1],
        angles=options.pop("angles", np.linspace(0, 2 * np.pi, views, endpoint=False)),
        source_isocenter_distance=4.0 * volume[-1],
        source_detector_distance=6.0 * volume[-1],
        **options,
    )


def called(name: str, **options: Any) -> Call:
    return lambda front, data, geometry: getattr(front.pl, name)(data, geometry, **options)


def gradient_of(call: Call) -> Call:
    return lambda front, data, geometry: front.with_gradient(
        lambda x: call(front, x, geometry), data
    )


def gradient_by_filter(front: Front, sinogram: Any, geometry: Any) -> Any:
    response = front.ones(pl.filter_response("ram-lak", geometry).shape)
    return front.with_gradient(lambda x: front.pl.fbp(sinogram, geometry, x), response)


def with_gradients(fronts: Fronts) -> Fronts:
    return {name: front for name, front in fronts.items() if name != "NumPy"}


def prepared(front: Front, call: Call, geometry: Any, shape: tuple[int, ...]) -> Callable[[], Any]:
    function = front.compiled(lambda data: call(front, data, geometry))
    return functools.partial(function, front.ones(shape))


def extra_peak(front: Front, prepare: Callable[[], Callable[[], Any]]) -> Taken:
    """Of the call that `prepare` gives. This process must not have run any op."""

    def in_child() -> None:
        # A framework's first ops and first graph take memory of their own.
        small = circular((16, 16), 12, 24)
        warm_up = called("fbp") if front.framework == "numpy" else gradient_of(called("fbp"))
        prepared(front, warm_up, small, small.sinogram_shape)()
        call = prepare()
        return_freed_memory()
        in_use = front.start_counting()
        seconds, peak, result = measure(call, once=True)
        size = sum(mib(*x.shape) for x in (result if isinstance(result, tuple) else [result]))
        sender.send((peak - size, in_use() / MIB - size, seconds))

    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    sender.close()
    taken = Taken(*receiver.recv())
    child.join()
    return taken


def on_fronts(
    fronts: Fronts,
    name: str,
    call: Call,
    geometry: Any,
    batch: int = 1,
    given: str = "sinogram_shape",
) -> Row:
    sinogram, volume = (mib(batch, *s) for s in (geometry.sinogram_shape, geometry.volume_shape))
    shape = (batch, *getattr(geometry, given))
    taken = {
        label: extra_peak(front, functools.partial(prepared, front, call, geometry, shape))
        for label, front in fronts.items()
    }
    return Row(name, sinogram + 2 * volume + ALLOWANCE, taken)


SIZES = {
    "fan": (circular((128, 128), 720, 768), 16),
    "fan x 10": (circular((64, 64), 720, 768), 160),
    "cone": (circular((64,) * 3, 90, (384, 384)), 1),
    "cone x 10": (circular((32,) * 3, 360, (600, 600)), 1),
    "cone, large volume": (circular((384,) * 3, 8, (1024, 1281)), 1),
}


def fbp_rows(fronts: Fronts) -> Iterator[Row]:
    for name, size in SIZES.items():
        yield on_fronts(fronts, f"`fbp`, {name}", called("fbp"), *size)


def gradient_rows(fronts: Fronts) -> Iterator[Row]:
    row = functools.partial(on_fronts, with_gradients(fronts))
    for name, size in SIZES.items():
        yield row(f"its gradient, {name}", gradient_of(called("fbp")), *size)
    for name in ("fan", "fan x 10"):
        yield row(f"by the filter, {name}", gradient_by_filter, *SIZES[name])


def odd_rows(fronts: Fronts) -> Iterator[Row]:
    row, fbp = functools.partial(on_fronts, fronts), called("fbp")
    for columns in (1280, 1281):
        wide = circular((8, 64, 64), 200, (64, columns))
        yield row(f"`fbp`, 200 x 64 x {columns}", fbp, wide)
    fan = circular((64, 64), 3600, 4096)
    given = {"volume_shape": (64, 64), "detector_shape": 4096}
    from_vectors = pl.FanBeam.from_vectors(fan.vectors, **given)
    yield row("`fbp`, 3,600 x 4,096 from vectors", fbp, from_vectors)
    angles = np.linspace(0, 2 * np.pi, 30, endpoint=False) + np.linspace(0, 1, 64)[:, None]
    curved = circular((64, 64), 30, 736, angles=angles, detector="curved")
    yield row("`fbp`, 64 curved fans of 30 x 736", fbp, curved, 64)
    rolled = circular((32,) * 3, 90, (384, 384), detector_roll=0.1)
    yield row("`fbp`, a rolled cone", fbp, rolled)
    yield on_fronts(with_gradients(fronts), "its gradient", gradient_of(fbp), rolled)


def helix_rows(fronts: Fronts) -> Iterator[Row]:
    for name, batch in (("helix", 1), ("helix x 10", 10)):
        angles = np.linspace(-4 * np.pi, 4 * np.pi, 1152)
        scan = circular((8, 48, 48), 0, (32, 384), angles=angles, pitch=4.0), batch
        yield on_fronts(fronts, f"`fbp`, {name}", called("fbp"), *scan)
        yield on_fronts(with_gradients(fronts), "its gradient", gradient_of(called("fbp")), *scan)


def ray_rows(fronts: Fronts) -> Iterator[Row]:
    for name, views in (("cone", 90), ("cone x 10", 900)):
        fine = circular((8,) * 3, views, (384, 384), rays_per_pixel=2)
        for call, given in (("project", "volume_shape"), ("backproject", "sinogram_shape")):
            yield on_fronts(fronts, f"`{call}`, 2 x 2 rays, {name}", called(call), fine, 1, given)


def solver_rows(fronts: Fronts) -> Iterator[Row]:
    """What the iterations keep is the growth with their number. The rest is working memory."""
    scan = circular((128,) * 3, 12, (192, 192), rays_per_pixel=1)
    bound = ITERATIONS * KEPT * (mib(*scan.sinogram_shape) + mib(*scan.volume_shape))

    def row(name: str, **options: Any) -> Row:
        solve = gradient_of(called(name, extend=False, **options))
        return on_fronts(with_gradients(fronts), f"gradient of `{name}`", solve, scan)

    for name, options in (("sirt", {}), ("cgls", {}), ("tv_reconstruct", {"weight": 0.1})):
        few, many = (row(name, iterations=n * ITERATIONS, **options) for n in (1, 2))
        yield few._replace(name=f"{few.name}, {ITERATIONS} iterations", bound=math.inf)
        growth = {f: Taken(*np.subtract(many.taken[f], few.taken[f])) for f in few.taken}
        yield Row(f"what {ITERATIONS} more add", bound, growth)


def slab_rows(fronts: Fronts) -> Iterator[Row]:
    import zarr

    def row(name: str, budget: int, sinogram: Any, geometry: Any, out: Any) -> Row:
        def taken_by(front: Front) -> Taken:
            def call() -> tuple[()]:
                front.pl.fbp_in_slabs(sinogram, geometry, out, memory=budget * MIB)
                return ()

            return extra_peak(front, lambda: call)

        taken = {label: taken_by(front) for label, front in fronts.items() if label != "graph"}
        return Row(f"`fbp_in_slabs`, {name}", budget, taken)

    with tempfile.TemporaryDirectory() as folder:
        path, geometry = Path(folder, "scan.npy"), circular((48,) * 3, 374, (374, 374))
        np.save(path, np.ones(geometry.sinogram_shape, np.float32))
        out = np.ones(geometry.volume_shape, np.float32)
        yield row("Fortran order", 80, np.load(path, "r").T, geometry, out)
        yield row("copy on write", 80, np.load(path, "c"), geometry, out)
        yield row("swapped axes", 80, np.load(path, "r").swapaxes(0, 1), geometry, out)
        geometry = circular((256,) * 3, 4, (256, 256))
        sinogram = np.random.default_rng(0).random(geometry.sinogram_shape, np.float32)
        layout: dict[str, Any] = {"chunks": (16, 64, 64), "shards": (64, 128, 128), "dtype": "f4"}
        create = functools.partial(zarr.create_array, shape=geometry.volume_shape, **layout)
        yield row("into 4 MiB shards", 60, sinogram, geometry, create(Path(folder, "out")))


GROUPS = {
    "fbp": fbp_rows,
    "gradient": gradient_rows,
    "odd": odd_rows,
    "helix": helix_rows,
    "rays": ray_rows,
    "solvers": solver_rows,
    "slabs": slab_rows,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", choices=GROUPS, nargs="+", default=list(GROUPS))
    installed = [name for name, kind in FRONTS.items() if importlib.util.find_spec(kind.framework)]
    parser.add_argument("--fronts", choices=installed, nargs="+", default=installed)
    parser.add_argument("--seconds", action="store_true", help="add each call's time")
    arguments = parser.parse_args()
    fronts = {name: FRONTS[name]() for name in arguments.fronts}

    print("| call | bound |", " | ".join(fronts), "|\n|---|--:|" + "--:|" * len(fronts))
    exceeded = 0
    for row in (row for group in arguments.only for row in GROUPS[group](fronts)):
        cells = dict.fromkeys(fronts, "")
        for front, (peak, in_use, seconds) in row.taken.items():
            exceeded += peak > row.bound
            count = "" if math.isnan(in_use) else f" ({in_use:.0f})"
            cells[front] = f"**{peak:.0f}**{count}" if peak > row.bound else f"{peak:.0f}"
            cells[front] += f" ({seconds:.2f} s)" if arguments.seconds else ""
        bound = f"{row.bound:.0f}" if row.bound < math.inf else ""
        print(f"| {row.name} | {bound} |", " | ".join(cells.values()), "|", flush=True)
    return 1 if exceeded else 0


if __name__ == "__main__":
    sys.exit(main())
