"""ASTRA, RTK, LEAP and mbirjax on one of our geometries, each on all cores.

A peer is a dictionary of calls without arguments, by operator. They read the arrays that were given
and return NumPy arrays in our axis order.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

Calls = dict[str, Callable[[], np.ndarray]]
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
ASTRA_PROJECTORS = {
    "parallel": ("linear", "line", "strip"),
    "fan": ("line_fanflat",),  # strip_fanflat takes no vectors
}


def astra_calls(geometry: Any, volume: np.ndarray, sinogram: np.ndarray, projector: str) -> Calls:
    """Its CPU projectors use one thread, so the views are split over the cores."""
    import astra

    vectors = (geometry.vectors * [1, -1]).reshape(-1, 6)  # its y axis points up
    kind = "fanflat_vec" if "fan" in projector else "parallel_vec"
    grid, parts = (
        astra.create_vol_geom(*geometry.volume_shape),
        np.array_split(np.arange(len(vectors)), CORES),
    )
    scans = [
        astra.create_proj_geom(kind, geometry.detector_shape[0], vectors[part]) for part in parts
    ]
    operators = [astra.OpTomo(astra.create_projector(projector, scan, grid)) for scan in scans]
    pool = ThreadPoolExecutor(CORES)

    def project() -> np.ndarray:
        return np.stack(
            [np.concatenate(list(pool.map(lambda op, x=x: op.FP(x), operators))) for x in volume]
        )

    def backproject() -> np.ndarray:
        return np.stack(
            [
                sum(pool.map(lambda op, part, y=y: op.BP(y[part]), operators, parts))
                for y in sinogram
            ]
        )

    return {"project": project, "backproject": backproject}


def rtk_calls(geometry: Any, volume: np.ndarray, sinogram: np.ndarray) -> Calls:
    """Joseph's pair and FDK. RTK turns about y, so its (x, y, z) is our (y, z, x)."""
    import itk
    from itk import RTK as rtk

    image_type, scan = itk.Image[itk.F, 3], rtk.ThreeDCircularProjectionGeometry.New()
    pixel = 1.6
    for source, centre, u, v in geometry.vectors[..., [1, 2, 0]]:
        # Its rays end at the detector, which matrices leave free: put it behind the volume.
        centre = source + (centre - source) * pixel / np.linalg.norm(u)
        points = [itk.Point[itk.D, 3](point.tolist()) for point in (source, centre)]
        axes = [itk.Vector[itk.D, 3]((axis / np.linalg.norm(axis)).tolist()) for axis in (u, v)]
        if not scan.AddProjection(*points, *axes):
            raise ValueError("RTK refused a view")

    def image(array: np.ndarray, spacing: float) -> Any:
        result = itk.image_view_from_array(array)
        result.SetSpacing([spacing] * 3)
        result.SetOrigin([-(n - 1) / 2 * spacing for n in array.shape[::-1]])
        return result

    def run(kind: Any, like: np.ndarray, spacing: float, data: Any) -> np.ndarray:
        step, zeros = kind.New(), np.zeros_like(like)
        step.SetInput(0, image(zeros, spacing))
        step.SetInput(1, data)
        step.SetGeometry(scan)
        step.Update()
        return itk.array_from_image(step.GetOutput())

    x, y = np.ascontiguousarray(volume[0].transpose(2, 0, 1)), sinogram[0]

    def to_volume(kind: Any) -> np.ndarray:
        return run(kind, x, 1.0, image(y, pixel)).transpose(1, 2, 0)[None]

    return {
        "project": lambda: run(
            rtk.JosephForwardProjectionImageFilter[image_type, image_type], y, pixel, image(x, 1.0)
        )[None],
        "backproject": lambda: to_volume(
            rtk.JosephBackProjectionImageFilter[image_type, image_type]
        ),
        "fbp": lambda: to_volume(rtk.FDKConeBeamReconstructionFilter[image_type]),
    }


def leap_calls(geometry: Any, volume: np.ndarray, sinogram: np.ndarray, library: str) -> Calls:
    """Its separable-footprint pair and FDK for a circular cone, through the C interface of 1.26."""
    leap = ctypes.CDLL(library)

    def call(name: str, *arguments: Any) -> None:
        function = getattr(leap, name)
        function.restype = ctypes.c_bool
        converted = [
            x.ctypes
            if isinstance(x, np.ndarray)
            else x
            if isinstance(x, int)
            else ctypes.c_float(x)
            for x in arguments
        ]
        if not function(*converted):
            raise RuntimeError(f"LEAP's {name} failed")

    views, rows, columns = geometry.sinogram_shape
    source, centre, u, v = map(np.linalg.norm, geometry.vectors[0])
    degrees = np.degrees(geometry.angles - np.pi / 2).astype(np.float32)
    middle = (rows - 1) / 2, (columns - 1) / 2
    call("set_model", leap.create_new_model())
    # With no GPU chosen and a last argument of False, its CUDA build runs the CPU kernels.
    call("set_GPU", -1)
    call(
        "set_conebeam",
        views,
        rows,
        columns,
        v,
        u,
        *middle,
        degrees,
        source,
        source + centre,
        0.0,
        0.0,
        0.0,
    )
    call("set_volume", *geometry.volume_shape[::-1], 1.0, 1.0, 0.0, 0.0, 0.0)
    call("set_rFOV", float(source))  # or it leaves out the volume's corners
    call("set_volumeDimensionOrder", 0)  # [x, y, z], in which it back projects six times as fast
    x, y = volume[0].T.copy(), sinogram[0, ..., ::-1].copy()  # its u runs the other way

    def project() -> np.ndarray:
        call("project", result := np.zeros_like(y), x, False)
        return result[None, ..., ::-1]

    def to_volume(name: str, data: np.ndarray) -> np.ndarray:
        call(name, data, result := np.zeros_like(x), False)
        return result.T[None]

    return {
        "project": project,
        "backproject": lambda: to_volume("backproject", y),
        "fbp": lambda: to_volume("FBP", y.copy()),  # which filters in place
    }


def mbirjax_calls(geometry: Any, volume: np.ndarray, sinogram: np.ndarray) -> Calls:
    """Its parallel beam. It leaves out the voxels outside the inscribed circle."""
    import mbirjax

    model = mbirjax.ParallelBeamModel(
        geometry.sinogram_shape, np.float32(np.pi / 2 - geometry.angles)
    )
    slices, rows, columns = geometry.volume_shape
    model.set_params(recon_shape=(rows, columns, slices), verbose=0)
    x, y = np.ascontiguousarray(volume[0].transpose(1, 2, 0)), sinogram[0, ..., ::-1].copy()
    return {
        "project": lambda: np.asarray(model.forward_project(x))[None, ..., ::-1],
        "backproject": lambda: np.asarray(model.back_project(y)).transpose(2, 0, 1)[None],
    }
