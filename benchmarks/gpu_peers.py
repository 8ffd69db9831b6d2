"""Other libraries' calls on a workload, with arrays that stay on the GPU.

Each function takes the workload, a volume and a sinogram in our order of axes. It returns the calls
that the library has for such a scan, out of "project", "backproject" and "fbp".
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .gpu_workloads import Workload

Calls = dict[str, Callable[[], Any]]


def astra(work: Workload, x: Tensor, y: Tensor) -> Calls:
    import astra
    import astra.experimental

    geometry = work.geometry()
    angles, (near, far) = np.asarray(geometry.angles), work.distances
    if work.beam == "fan" or (len(work.volume) == 2 and work.batch == 1):
        kind, distances = (
            ("fanflat", (near, far - near)) if work.beam == "fan" else ("parallel", ())
        )
        scan = astra.create_proj_geom(kind, work.spacing, *work.detector, angles, *distances)
        projector = astra.create_projector("cuda", scan, astra.create_vol_geom(*work.volume))

        def one_by_one(call: Callable[..., Any], data: Tensor, like: Tensor) -> Tensor:
            results = torch.empty_like(like)
            for item, result in zip(data, results, strict=True):
                call(projector, item, out=result)
            return results

        return {
            "project": lambda: one_by_one(astra.projector.direct_FP, x, y),
            "backproject": lambda: one_by_one(astra.projector.direct_BP, y, x),
        }
    if len(work.volume) == 3:  # a batch of parallel images already is a stack of slices
        x, y = x[0], y[0].transpose(0, 1).contiguous()
    if work.beam == "cone":
        vectors = np.asarray(geometry.vectors).reshape(-1, 12)
        scan = astra.create_proj_geom("cone_vec", *work.detector, vectors)
    else:
        scan = astra.create_proj_geom("parallel3d", 1.0, 1.0, len(x), work.detector[-1], angles)
    grid = astra.create_vol_geom(x.shape[1], x.shape[2], x.shape[0])
    projector = astra.create_projector("cuda3d", scan, grid)
    calls: Calls = {
        "project": lambda: astra.projector3d.direct_FP(projector, x, out=torch.empty_like(y)),
        "backproject": lambda: astra.projector3d.direct_BP(projector, y, out=torch.empty_like(x)),
    }
    if work.beam == "cone" and not work.feed:
        volume, sinogram = torch.zeros_like(x), y.clone()
        linked = astra.data3d.link("-vol", grid, volume), astra.data3d.link("-sino", scan, sinogram)
        calls["fbp"] = lambda: astra.experimental.accumulate_FDK(projector, *linked)
    return calls


def torch_radon(work: Workload, x: Tensor, y: Tensor) -> Calls:
    import torch_radon

    if work.roll:
        return {}
    angles, (near, far) = np.float32(work.geometry().angles), work.distances
    grid = torch_radon.Volume3D() if work.beam == "cone" else torch_radon.Volume2D()
    if work.beam == "cone":
        grid.set_size(*work.volume)
        rows, columns = work.detector
        cone = torch_radon.ConeBeam(
            columns, angles, near, far - near, rows, work.spacing, pitch=work.feed, volume=grid
        )
        return {"project": lambda: cone.forward(x), "backproject": lambda: cone.backward(y)}
    grid.set_size(*work.volume[-2:])
    if len(work.volume) == 3:
        x, y = x[0], y[0].transpose(0, 1).contiguous()
    if work.beam == "fan":
        radon = torch_radon.FanBeam(*work.detector, angles, near, far - near, work.spacing, grid)
    else:
        radon = torch_radon.ParallelBeam(work.detector[-1], angles, work.spacing, grid)
    return {
        "project": lambda: radon.forward(x),
        "backproject": lambda: radon.backward(y),
        "fbp": lambda: radon.backward(radon.filter_sinogram(y)),
    }


def leapctype(work: Workload, x: Tensor, y: Tensor) -> Calls:
    """Its back projection is the voxel-driven one, which is the faster of its two."""
    from leapctype import tomographicModels

    model, degrees = tomographicModels(), np.float32(np.degrees(work.geometry().angles))
    x, y = (x, y.transpose(0, 1).contiguous()) if len(work.volume) == 2 else (x[0], y[0])
    height = work.spacing if work.beam == "cone" else 1.0
    rows, columns = y.shape[1:]
    scan = (*y.shape, height, work.spacing, (rows - 1) / 2, (columns - 1) / 2, degrees)
    if work.beam == "cone":
        model.set_conebeam(*scan, *work.distances, 0, work.feed / 2 / np.pi, np.degrees(work.roll))
    elif work.beam == "fan":
        model.set_fanbeam(*scan, *work.distances)
    else:
        model.set_parallelbeam(*scan)
    model.set_volume(*work.volume[-2:], len(x), 1.0, 1.0)
    model.set_diameterFOV(1.5 * work.volume[-1])
    model.set_gpu(0)
    model.set_projector("VD")
    return {
        "project": lambda: model.project(torch.empty_like(y), x),
        "backproject": lambda: model.backproject(y, torch.empty_like(x)),
        "fbp": lambda: model.FBP(y, torch.empty_like(x)),
    }


def torchtomo(work: Workload, x: Tensor, y: Tensor) -> Calls:
    """It covers only the inscribed circle, and its parallel detector is as wide as the image."""
    import torchtomo

    if len(work.volume) == 3 or work.jitter:
        return {}
    kind = torchtomo.FanBeam if work.beam == "fan" else torchtomo.ParallelBeam
    detector = work.detector if work.beam == "fan" else ()
    projector = kind(work.volume[0], work.views, *detector, backend="cuda").to(x.device)
    x = x[:, None]
    y = projector.forward(x)
    return {
        "project": lambda: projector.forward(x),
        "backproject": lambda: projector.adjoint(y),
        "fbp": lambda: projector.fbp(y),
    }


def diffct(work: Workload, x: Tensor, y: Tensor) -> Calls:
    from diffct import Projector

    if work.beam == "parallel" and len(work.volume) == 3:
        return {}
    first, centre, *steps = np.moveaxis(np.asarray(work.geometry().vectors), 1, 0)
    rows = [first, centre, *(step / work.spacing for step in steps)]
    trajectory = tuple(torch.tensor(row, dtype=torch.float32, device=x.device) for row in rows)
    if work.beam == "cone":  # it takes one volume, and a sinogram as [view, u, v]
        x, y = x[0], y[0].transpose(1, 2).contiguous()
    detector = work.detector[::-1] if work.beam == "cone" else work.detector[0]
    projector = Projector(
        trajectory, work.volume, detector, beam=work.beam, detector_spacing=work.spacing
    )
    return {
        "project": lambda: projector.project(x),
        "backproject": lambda: projector.backproject(y),
    }


def tomobar(work: Workload, x: Tensor, y: Tensor) -> Calls:
    """It inverts a stack of parallel slices in Fourier space."""
    import cupy
    from tomobar.methodsDIR_CuPy import RecToolsDIRCuPy

    if work.beam != "parallel" or len(work.volume) == 2:
        return {}
    (rows, columns), angles = work.detector, np.float32(work.geometry().angles)
    tool = RecToolsDIRCuPy(columns, 0, rows, 0.0, angles, work.volume[-1], projector="fourier")
    data, axes = cupy.from_dlpack(y[0].transpose(0, 1).contiguous()), ["detY", "angles", "detX"]
    return {"fbp": lambda: tool.FOURIER_INV(data.copy(), data_axes_labels_order=axes)}


# By the name of the module that each one needs.
PEERS = {
    peer.__name__: peer for peer in (astra, torch_radon, leapctype, torchtomo, diffct, tomobar)
}
