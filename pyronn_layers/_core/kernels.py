"""This module names the four linear operators of the native kernels, and a call's settings."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple


class Operator(enum.Enum):
    """There are two transposed pairs: Joseph's ray-driven one, and FBP's voxel-driven one."""

    PROJECT = "project"
    BACKPROJECT = "backproject"
    VOXEL_BACKPROJECT = "voxel_backproject"
    VOXEL_PROJECT = "voxel_project"

    @property
    def makes_sinogram(self) -> bool:
        return self in (Operator.PROJECT, Operator.VOXEL_PROJECT)

    @property
    def ray_driven(self) -> bool:
        return self in (Operator.PROJECT, Operator.BACKPROJECT)

    @property
    def pair(self) -> str:
        """Name the operator's pair, for the gradient with respect to the geometry."""
        return "ray" if self.ray_driven else "voxel"

    @property
    def transpose(self) -> Operator:
        if self.ray_driven:
            return Operator.BACKPROJECT if self.makes_sinogram else Operator.PROJECT
        return Operator.VOXEL_BACKPROJECT if self.makes_sinogram else Operator.VOXEL_PROJECT

    def output_item(self, views: Any, settings: Settings) -> tuple[Any, ...]:
        """Return the shape of the result, without its batch axis."""
        shape = (views, *settings.detector_shape) if self.makes_sinogram else settings.volume_shape
        return tuple(shape)


class Settings(NamedTuple):
    """The settings are the part of a call that is fixed when a graph is built."""

    volume_shape: tuple[int, ...]  # z, y, x
    detector_shape: tuple[int, ...]  # v, u
    beam: str  # "parallel" or "cone"; or "wedge", for the rebinned views of a helix
    detector: str = "flat"  # or "curved"
    weighting: str = "depth"  # or "distance": what the voxel-driven pair divides by, squared
    learnable: bool = False  # whether the vectors have a gradient


SOLVE_FIRST_ORDER_ONLY = (
    "DataConsistency has first-order, reverse-mode derivatives only; for others, call cgls with "
    "prior and damping"
)
HELIX_HAS_NO_GRADIENT = (
    "fbp of a helical scan has no gradient with respect to the geometry; use geometry.fixed()"
)
FIRST_ORDER_ONLY = (
    "a learnable geometry has first-order, reverse-mode derivatives only; for second or "
    "forward-mode derivatives with respect to the data, use geometry.fixed()"
)
