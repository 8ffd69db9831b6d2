"""This module decides how many rays sample each pixel.

Rays that lie more than a voxel apart miss some voxels. So a pixel that is wider than the voxels is
computed on a virtual detector, whose rays lie exactly one voxel apart at the rotation axis. The
number of rays to a pixel is then a real number, which follows the geometry continuously.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from . import memo
from .algebra import dot, stack
from .arrays import Array
from .geometry import Scan, parameters, views
from .shapes import MAX_AXIS

# In a graph, lengths may change after tracing. There is room for pixels that grow by this factor.
HEADROOM = 1.125
_ROUNDING = 1e-5  # A pixel that is wider than a voxel by less than this differs only by rounding.
_RIM = 0.5  # The blur in `binning` reaches this many rays beyond the detector.


class Sampling(NamedTuple):
    """A sampling is a virtual detector, which has the same centre as the real one and covers it."""

    shape: tuple[int, ...]  # its rays along v and u
    rays: Array  # float64 `[geometries, 2]`: the rays to a pixel along v and u, at least 1
    # In a graph this is 1, or NaN if the pixels have outgrown `shape`. It multiplies each result,
    # because XLA and exported TensorFlow models drop assertions.
    validity: Array | None = None


def sampling_of(scan: Scan) -> Sampling:
    """Return the virtual detector that the scan's `rays_per_pixel` asks for."""
    if scan.scanner:
        return _fixed_sampling(scan.scanner)
    lengths = scan.tensors and scan.tensors.keys() - {*_immaterial(scan), *parameters.MOTION}
    if not lengths or scan.parameters["rays_per_pixel"] != "auto":
        return _fixed_sampling(scan)
    reference = scan.without_motion(**_immaterial(scan))
    xp, rays = reference.xp, pixel_widths(reference)
    if (known := xp.known(rays)) is not None:
        shape = _covering_shape(scan, known)
        return Sampling(shape, known if shape == scan.settings.detector_shape else rays)

    estimate = reference.estimate()
    expected = np.ones((1, 2)) if estimate is None else pixel_widths(estimate, least=0.0)
    shape = _covering_shape(scan, np.where(_has_width(scan), expected, 0), HEADROOM)
    most = np.maximum((np.array(shape) - 2 * _RIM) / scan.settings.detector_shape, 1)
    fits = rays <= xp.float64(most)
    xp.check(
        fits,
        f"with traced lengths, pixels must be at most {most.max():.3g} voxels wide, got wider "
        "ones; pass a number as rays_per_pixel, or build the geometry from typical numbers and "
        "give it the tensors with replace()",
    )
    validity = xp.sum(xp.where(fits, xp.zeros_like(rays), xp.float64(np.nan))) + 1
    return Sampling(shape, xp.minimum(rays, xp.float64(most)), xp.stop_gradient(validity))


def single_rays(scan: Scan) -> Sampling:
    """Return the real detector, with one ray through the centre of each pixel."""
    return Sampling(scan.settings.detector_shape, np.ones((1, 2)))


@memo.once
def _fixed_sampling(scan: Scan) -> Sampling:
    """Return a sampling that depends on no tensor."""
    stated = scan.parameters["rays_per_pixel"]
    if stated != "auto":
        rays = np.array([1, *np.broadcast_to(stated, scan.ndim - 1)][-2:])
        shape = tuple((rays * scan.settings.detector_shape).tolist())
        return Sampling(_checked(scan, shape), rays[None].astype(float))
    rays = pixel_widths(scan.without_motion(**_immaterial(scan)))
    return Sampling(_covering_shape(scan, rays), rays[:1] if (rays == rays[0]).all() else rays)


def _immaterial(scan: Scan) -> dict[str, Any]:
    """Return plain values for the parameters that have no bearing on the width of a pixel."""
    if scan.form != "angles":
        return {}
    names = ["volume_offset", "detector_offset", "pitch"]
    if "volume_spacing" not in scan.tensors and np.ptp(scan.parameters["volume_spacing"]) == 0:
        names += parameters.ONLY_3D  # Cubic voxels are equally wide in every direction.
    return dict.fromkeys(scan.parameters.keys() & names, 0.0) | {"angles": [0.0]}


def pixel_widths(scan: Scan, least: float = 1.0) -> Array:
    """Return the width of a pixel in voxels as `[geometries, 2]`, along v and u.

    It is measured at the origin, which lies on the rotation axis. If the volume does not hold the
    origin, it is measured at the volume's nearest point.
    """
    xp, vectors, size = scan.xp, scan.op_vectors(), scan.voxel_size()
    half = size * xp.float64(scan.settings.volume_shape[::-1]) / 2
    point = xp.minimum(xp.maximum(-scan.volume_centre(), -half), half)
    # The narrower side of a voxel stands for x and y, so that all angles give the same result.
    across = xp.minimum(size[..., 0], size[..., 1])
    size = stack(xp, [across, across, size[..., 2]])
    with np.errstate(all="ignore"):
        steps = views.ray_steps(xp, vectors, point, scan.is_cone, scan.is_curved)
        squares = xp.concatenate([dot(xp, step / size, step / size) for step in steps], -1)
        # Where views differ, this mean is near their maximum, and unlike that it is smooth.
        widths = xp.maximum(xp.mean(squares**8, axis=1), 1e-300) ** (1 / 16)
    widths = widths * xp.float64(_has_width(scan))
    # The kernels refuse views that are not finite, with a better message.
    counts = xp.isfinite(widths) & (widths > least * (1 + _ROUNDING))
    return xp.where(counts, widths, xp.ones_like(widths) * least)


def _has_width(scan: Scan) -> list[bool]:
    """A volume of one slice is an image, so the height of the pixels is ignored for it."""
    return [scan.settings.volume_shape[0] > 1, True]


def _covering_shape(scan: Scan, widths: np.ndarray, headroom: float = 1.0) -> tuple[int, ...]:
    """Return the shape of a virtual detector that covers pixels of these widths.

    It grows by the same number of rays at both ends. Its rays therefore tend to the centres of the
    pixels as those shrink to the width of a voxel.
    """
    widest = widths.max(0, initial=0)
    if widest.max() > parameters.MOST_RAYS * (1 + _ROUNDING):
        raise ValueError(
            f"a pixel must be at most {parameters.MOST_RAYS} voxels wide, got {widest.max():.4g}; "
            "volume_spacing is probably in another unit than detector_spacing and the other "
            "lengths. If the sizes are right, pass a number as rays_per_pixel"
        )
    pixels = np.array(scan.settings.detector_shape)
    growth = pixels * (widest * headroom - 1) / 2
    margins = np.where(growth > 0, np.ceil(growth + _RIM), 0).astype(int)
    return _checked(scan, tuple((pixels + 2 * margins).tolist()))


def _checked(scan: Scan, shape: tuple[int, ...]) -> tuple[int, ...]:
    if shape[0] > MAX_AXIS:
        raise ValueError(
            f"rays_per_pixel must give at most {MAX_AXIS} rays along v, got {shape[0]} for "
            f"{scan.detector_shape[0]} rows"
        )
    return shape
