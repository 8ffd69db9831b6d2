"""This module has torch-radon 1's classes `Radon` and `RadonFanbeam`, on this package's kernels.

>>> import torch
>>> from pyronn_layers.torch.radon import Radon
>>> Radon(2, angles=[0.0]).forward(torch.tensor([[1.0, 2.0], [3.0, 4.0]]))
tensor([[4., 6.]])
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from .._core import checks, operators
from .._core.backend import Backend
from .._core.batching import Batch
from .._core.fbp.filters import named_response
from .._core.geometry import FanBeam, Geometry, ParallelBeam, scan_of
from .._core.kernels import Operator
from ._backend import HOST

__all__ = ["Radon", "RadonFanbeam"]


class _Transform:
    def __init__(
        self,
        kind: type[Geometry],
        resolution: int,
        angles: Any,
        det_count: int,
        det_spacing: float,
        clip_to_circle: bool,
        **distances: float,
    ) -> None:
        self.resolution = checks.integer("resolution", resolution, 1)
        self.det_count = det_count if det_count > 0 else resolution
        self.det_spacing, self.clip_to_circle = det_spacing, bool(clip_to_circle)
        angles = checks.numbers("angles", HOST.known(angles))
        if angles.ndim != 1:
            raise ValueError(f"angles must have shape [views], got shape {list(angles.shape)}")
        self._angles = torch.tensor(-angles, dtype=torch.float32, device="cpu")
        # At angle 0, torch-radon's rays run from the last row to the first, and u along the rows.
        self.geometry = kind(
            volume_shape=(resolution, resolution),
            detector_shape=self.det_count,
            detector_spacing=det_spacing,
            angles=-angles - np.pi / 2,
            **distances,
        )

    @property
    def angles(self) -> torch.Tensor:
        """These are the angles with their signs reversed, which is how torch-radon keeps them."""
        return self._angles

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Project images `[..., y, x]` to sinograms `[..., angles, det_count]`."""
        return _call(_project, x, self.geometry, self.clip_to_circle)

    def backprojection(self, sinogram: torch.Tensor) -> torch.Tensor:
        """Back project sinograms, with linear interpolation between the detector's pixels."""
        return _call(_backproject, sinogram, self.geometry, self.clip_to_circle)

    backward = backprojection

    def filter_sinogram(self, sinogram: torch.Tensor, filter_name: str = "ramp") -> torch.Tensor:
        """Apply a ramp filter in units of pixels to each view, and multiply by pi / views."""
        return _call(_filter, sinogram, filter_name.lower())


class Radon(_Transform):
    """This is a parallel beam through a square image. Lengths are in the image's pixels.

    Args:
        resolution: The width and the height of the image.
        angles: The angles of the views in radians, as ASTRA counts them.
        det_count: The number of detector pixels. The default is `resolution`.
        det_spacing: The width of a detector pixel.
        clip_to_circle: Restricts the image to a circle whose diameter is `det_count`.
    """

    def __init__(
        self,
        resolution: int,
        angles: Any,
        det_count: int = -1,
        det_spacing: float = 1.0,
        clip_to_circle: bool = False,
    ) -> None:
        super().__init__(ParallelBeam, resolution, angles, det_count, det_spacing, clip_to_circle)


class RadonFanbeam(_Transform):
    """This is a fan beam with a flat detector. Its other arguments are those of `Radon`.

    Args:
        source_distance: The distance from the source to the centre of the image.
        det_distance: The distance from that centre to the detector. If it is left out, it is
            `source_distance`, and `det_spacing` is then 2 whatever is given, as in torch-radon.
        det_spacing: The default is the magnification.
    """

    def __init__(
        self,
        resolution: int,
        angles: Any,
        source_distance: float,
        det_distance: float = -1,
        det_count: int = -1,
        det_spacing: float = -1,
        clip_to_circle: bool = False,
    ) -> None:
        checks.numbers("source_distance", source_distance, positive=True)
        if det_distance < 0:
            det_distance, det_spacing = source_distance, -1
        self.source_distance, self.det_distance = source_distance, det_distance
        span = source_distance + det_distance
        super().__init__(
            FanBeam,
            resolution,
            angles,
            det_count,
            span / source_distance if det_spacing < 0 else det_spacing,
            clip_to_circle,
            source_isocenter_distance=source_distance,
            source_detector_distance=span,
        )


def _call(function: Any, data: torch.Tensor, *arguments: Any) -> torch.Tensor:
    """Run one of the functions below, and give the result the floating-point type of the data."""
    result = HOST.for_call([data]).call(function, data, *arguments)
    return result.to(data.dtype) if torch.is_tensor(data) and data.is_floating_point() else result


def _project(backend: Backend, image: Any, geometry: Any, clip: bool) -> torch.Tensor:
    image = Batch(backend, "volume", image, scan_of(geometry)).as_given
    return operators.project(backend, _clipped(image, geometry) if clip else image, geometry)


def _backproject(backend: Backend, sinogram: Any, geometry: Any, clip: bool) -> torch.Tensor:
    """Sum `sinogram(u) * magnification / det_spacing` over the views, for each image pixel.

    The transpose of `project` is nearly the same, but would leave a ripple in a reconstruction.
    """
    scan = scan_of(geometry)
    batch = Batch(backend, "sinogram", sinogram, scan)

    def gather(data: torch.Tensor) -> torch.Tensor:
        return backend.apply(Operator.VOXEL_BACKPROJECT, data, scan.op_vectors(), scan.settings)

    image = gather(batch.data)
    if scan.is_cone:
        # The kernel weights by the square of the magnification, so multiply by the depth, which is
        # source_distance + x cos + y sin. Each of its three terms takes a back projection.
        x, angles = _positions(image), geometry.angles[:, None, None]
        image = geometry.source_isocenter_distance * image
        for position, direction in ((x, np.cos(angles)), (x[:, None], np.sin(angles))):
            image = image + position * gather(batch.data * backend.float32(direction))
        image = image / geometry.source_detector_distance
    image = batch.restore("volume", image / geometry.detector_spacing)
    return _clipped(image, geometry) if clip else image


def _filter(backend: Backend, sinogram: Any, name: str) -> torch.Tensor:
    sinogram = backend.data("sinogram", sinogram)
    if sinogram.ndim < 2:
        raise ValueError(
            f"sinogram must have shape [..., angles, det_count], got {list(sinogram.shape)}"
        )
    views, columns = map(int, sinogram.shape[-2:])
    response = named_response("ram-lak" if name == "ramp" else name, columns) * np.pi / views
    spectrum = torch.fft.rfft(sinogram, 2 * len(response) - 2) * backend.float32(response)
    return torch.fft.irfft(spectrum)[..., :columns].contiguous()


def _positions(image: torch.Tensor) -> torch.Tensor:
    """Return the positions of an image's columns, measured from its centre."""
    size = image.shape[-1]
    return torch.arange(size, dtype=torch.float32, device=image.device) - (size - 1) / 2


def _clipped(image: torch.Tensor, geometry: Geometry) -> torch.Tensor:
    x = _positions(image)
    return torch.where(x**2 + x[:, None] ** 2 <= (geometry.detector_shape[0] / 2) ** 2, image, 0)
