"""The original's description of a scan as a geometry, and the scale that goes with it."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .. import _checks
from .._arrays import NUMPY, TENSORFLOW, Array, Backend, centred
from .._geometry import ConeBeam, FanBeam, Geometry, ParallelBeam
from .arguments import per_item

RAYS = ("ray_vectors", "central_ray_vectors")
DISTANCES = ("source_2_isocenter_distance", "source_2_detector_distance")


class Scan(NamedTuple):
    """The shapes, and the per-item arguments by their names in the six functions."""

    volume_shape: tuple[int, ...]
    sinogram_shape: tuple[int, ...]
    given: dict[str, Array]

    @classmethod
    def of(
        cls, volume_shape: tuple[int, ...], sinogram_shape: tuple[int, ...], given: dict[str, Any]
    ) -> Scan:
        ndim, views = len(volume_shape), sinogram_shape[0]
        items: dict[str, tuple[int, ...]] = {
            "volume_origin": (ndim,),
            "volume_spacing": (ndim,),
            "detector_origin": (ndim - 1,),
            "detector_spacing": (ndim - 1,),
            "projection_matrices": (views, 3, 4),
            **dict.fromkeys(RAYS, (views, 2)),
        }
        checked = {
            name: per_item(name, value, items.get(name, ()), name.endswith(("spacing", "distance")))
            for name, value in given.items()
        }
        batches = {name: value.shape[0] for name, value in checked.items()}
        if len(set(batches.values()) - {1, None}) > 1:
            differing = {name: size for name, size in batches.items() if size not in (1, None)}
            raise ValueError(f"arguments must have one batch size, got {differing}")
        return cls(volume_shape, sinogram_shape, checked)

    @property
    def xp(self) -> Backend:
        return TENSORFLOW if _checks.is_live(list(self.given.values())) else NUMPY

    def arguments(self) -> dict[str, Array]:
        """The per-item arguments of the geometry's constructor."""
        given = self.given
        built = self._grid("volume", self.volume_shape)
        if "projection_matrices" in given:
            return {**built, "matrices": given["projection_matrices"]}
        built |= self._grid("detector", self.sinogram_shape[1:])
        name = next(name for name in RAYS if name in given)
        xp = TENSORFLOW if _checks.is_live(given[name]) else NUMPY
        x, y = given[name][..., 0], given[name][..., 1]
        xp.check(abs(x) + abs(y) > 0, f"{name} must be non-zero, got a zero vector")
        built["angles"] = xp.arctan2(y, x)
        return built | {name.replace("_2", ""): given[name] for name in DISTANCES if name in given}

    def _grid(self, name: str, shape: tuple[int, ...]) -> dict[str, Array]:
        """An origin is the centre of cell 0, where an offset is the centre of the whole grid."""
        spacing = self.given[f"{name}_spacing"]
        offset = spacing * ((np.array(shape) - 1) / 2) + self.given[f"{name}_origin"]
        return {f"{name}_spacing": spacing, f"{name}_offset": offset}

    def geometry(self, arguments: dict[str, Array]) -> Geometry:
        build: Any = FanBeam if DISTANCES[0] in self.given else ParallelBeam
        if "matrices" in arguments:
            build = ConeBeam.from_matrices
        return build(
            volume_shape=self.volume_shape, detector_shape=self.sinogram_shape[1:], **arguments
        )


# The scales broadcast against sinograms as `[batch, view, v, u]`.


def projection_scale(geometry: Geometry) -> Array | None:
    """In 2D, norm(unit ray * volume_spacing)."""
    if geometry._ndim == 3:
        return None
    xp, spacing = geometry._xp, geometry._parameters["volume_spacing"]
    if isinstance(spacing, np.ndarray) and np.all(spacing[:, 0] == spacing[:, 1]):
        return spacing[:, :1, None, None]
    angle, spacing = geometry._read("angles")[..., None], geometry._read("volume_spacing")
    if geometry._CONE:
        u = geometry._read("detector_spacing") * centred(geometry.detector_shape[0])
        distance = geometry._read("source_detector_distance")[..., None]
        # TensorFlow 2.10's gradient of atan2 does not broadcast.
        angle = angle + xp.arctan2(*xp.broadcast(u + geometry._read("detector_offset"), distance))
    x, y = xp.cos(angle) * spacing[..., 1:], xp.sin(angle) * spacing[..., :1]
    return xp.sqrt(x * x + y * y)[:, :, None]


def backprojection_scale(geometry: Geometry, multiplier: Array | None) -> Array:
    """From the voxel-driven weight, the magnification squared, to the original's."""
    xp, share = geometry._xp, np.pi / geometry.sinogram_shape[0]
    if not geometry._CONE:
        return np.full((1, 1, 1, 1), share)
    if multiplier is None:
        near, far = (geometry._read(name.replace("_2", "")) for name in DISTANCES)
        return (share * near / far)[..., None, None]
    # A geometry from matrices has magnification 1 at the volume's centre.
    row = geometry._read("matrices")[..., 2, :]
    w = xp.sum(row[..., :3] * geometry._volume_centre(), axis=-1) + row[..., 3]
    return (multiplier[:, None] / w**2)[..., None, None]
