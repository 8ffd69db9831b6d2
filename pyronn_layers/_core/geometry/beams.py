"""This module defines the three kinds of beam. docs/conventions.md draws their coordinates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar

from .base import Geometry

Sizes = int | Sequence[int]
Rays = int | Sequence[int] | str
Numbers = Any  # a number, an array, a tensor or a variable
D = TypeVar("D", bound="_DivergentBeam")


class ParallelBeam(Geometry):
    """A parallel beam crosses a 2D or a 3D volume. The arguments are those of `Geometry`.

    >>> geometry = ParallelBeam(volume_shape=(64, 64), detector_shape=96, angles=[0.0, 0.5, 1.0])
    >>> geometry.sinogram_shape
    (3, 96)
    """

    _KIND = "ParallelBeam"

    def __init__(
        self,
        *,
        volume_shape: Sequence[int],
        detector_shape: Sizes,
        angles: Numbers,
        volume_spacing: Numbers = 1.0,
        volume_offset: Numbers = 0.0,
        detector_spacing: Numbers = 1.0,
        detector_offset: Numbers = 0.0,
        detector_roll: Numbers = 0.0,
        axis_tilt: Numbers = 0.0,
        rays_per_pixel: Rays = "auto",
    ) -> None:
        super().__init__(**_arguments(locals()))

    @classmethod
    def from_vectors(
        cls,
        vectors: Numbers,
        *,
        volume_shape: Sequence[int],
        detector_shape: Sizes,
        volume_spacing: Numbers = 1.0,
        volume_offset: Numbers = 0.0,
        rays_per_pixel: Rays = "auto",
    ) -> ParallelBeam:
        """Build any trajectory from vectors, which are `[views, 3, 2]` in 2D or `[views, 4, 3]`.

        A view's rows are the ray direction, the detector's centre, its step from one column to the
        next and, in 3D, from one row to the next. Each is (x, y) or (x, y, z).

        >>> view = [[1, 0], [0, 0], [0, 1]]  # that of angle 0
        >>> ParallelBeam.from_vectors([view], volume_shape=(8, 8), detector_shape=12).sinogram_shape
        (1, 12)
        """
        return cls._of(_arguments(locals()))


class _DivergentBeam(Geometry):
    @classmethod
    def from_vectors(
        cls: type[D],
        vectors: Numbers,
        *,
        volume_shape: Sizes,
        detector_shape: Sizes,
        volume_spacing: Numbers = 1.0,
        volume_offset: Numbers = 0.0,
        detector: str = "flat",
        rays_per_pixel: Rays = "auto",
    ) -> D:
        """Build any trajectory from `[views, 3, 2]` for a fan or `[views, 4, 3]` for a cone.

        A view's rows are the source, the detector's centre, its step from one column to the next
        and, for a cone, from one row to the next. Each is (x, y) or (x, y, z).

        >>> view = [[-20, 0], [10, 0], [0, 1.5]]  # that of angle 0
        >>> FanBeam.from_vectors([view], volume_shape=(8, 8), detector_shape=12).sinogram_shape
        (1, 12)
        """
        return cls._of(_arguments(locals()))


class FanBeam(_DivergentBeam):
    """A fan beam runs from a point source through a 2D volume to a flat or a curved detector.

    The other arguments are those of `Geometry`.

    Args:
        source_isocenter_distance: From the source to the rotation axis.
        source_detector_distance: From the source to the detector, along the central ray.
        detector: `"flat"`, or `"curved"` about the source. Lengths along u are then arcs.

    >>> FanBeam(
    ...     volume_shape=(64, 64), detector_shape=96, detector_spacing=1.5, angles=[0.0, 0.5, 1.0],
    ...     source_isocenter_distance=200, source_detector_distance=300,
    ... ).sinogram_shape
    (3, 96)
    """

    _KIND = "FanBeam"

    def __init__(
        self,
        *,
        volume_shape: Sizes,
        detector_shape: Sizes,
        angles: Numbers,
        source_isocenter_distance: Numbers,
        source_detector_distance: Numbers,
        volume_spacing: Numbers = 1.0,
        volume_offset: Numbers = 0.0,
        detector_spacing: Numbers = 1.0,
        detector_offset: Numbers = 0.0,
        detector: str = "flat",
        rays_per_pixel: Rays = "auto",
    ) -> None:
        super().__init__(**_arguments(locals()))


class ConeBeam(_DivergentBeam):
    """A cone beam runs from a point source through a 3D volume to a flat or a curved detector.

    The other arguments are those of `FanBeam` and those of `Geometry`.

    Args:
        pitch: The table feed of a helix: the length by which source and detector rise in each turn.
            It is not the ratio that clinics call pitch. At angle 0 the source is at z = 0.

    >>> ConeBeam(
    ...     volume_shape=(32, 64, 64), detector_shape=(48, 96), angles=[0.0, 0.5, 1.0],
    ...     source_isocenter_distance=200, source_detector_distance=300,
    ... ).sinogram_shape
    (3, 48, 96)
    """

    _KIND = "ConeBeam"

    def __init__(
        self,
        *,
        volume_shape: Sizes,
        detector_shape: Sizes,
        angles: Numbers,
        source_isocenter_distance: Numbers,
        source_detector_distance: Numbers,
        pitch: Numbers = 0.0,
        volume_spacing: Numbers = 1.0,
        volume_offset: Numbers = 0.0,
        detector_spacing: Numbers = 1.0,
        detector_offset: Numbers = 0.0,
        detector: str = "flat",
        detector_roll: Numbers = 0.0,
        axis_tilt: Numbers = 0.0,
        rays_per_pixel: Rays = "auto",
    ) -> None:
        super().__init__(**_arguments(locals()))

    @classmethod
    def from_matrices(
        cls,
        matrices: Numbers,
        *,
        volume_shape: Sizes,
        detector_shape: Sizes,
        volume_spacing: Numbers = 1.0,
        volume_offset: Numbers = 0.0,
        rays_per_pixel: Rays = "auto",
    ) -> ConeBeam:
        """Build a cone beam from projection matrices of shape `[views, 3, 4]`.

        Each matrix maps (x, y, z, 1) to w * (u, v, 1), where u and v are pixel indices.
        Its scale and sign do not matter.

        >>> matrix = [[4, 30, 0, 80], [4, 0, 30, 80], [1, 0, 0, 20]]
        >>> geometry = ConeBeam.from_matrices([matrix], volume_shape=8, detector_shape=9)
        >>> round(float(geometry.vectors[0, 0, 0]))  # the source's x
        -20
        """
        return cls._of(_arguments(locals()))


def _arguments(scope: dict[str, Any]) -> dict[str, Any]:
    """Return a constructor's arguments, given its `locals()`."""
    return {
        name: value for name, value in scope.items() if name not in ("self", "cls", "__class__")
    }
