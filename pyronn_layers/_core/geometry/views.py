"""This module computes per-view vectors, the form that every geometry takes in the core.

They are `[geometries, views, 4, 3]`: the source or the ray direction, the detector's centre, and
its steps along u and v, each as (x, y, z). A 2D geometry lies in the plane z = 0.
"""

from __future__ import annotations

import numpy as np

from ..algebra import cross, dot, inverse_columns, norm, stack, unit, without
from ..arrays import Array, Arrays

# `orbit_terms` reads these where a scan has them, and the options unless they are zero.
ORBIT = (
    "detector_spacing",
    "detector_offset",
    "source_isocenter_distance",
    "source_detector_distance",
)
ORBIT_OPTIONS = ("pitch", "detector_roll", "axis_tilt")


def split(vectors: Array) -> list[Array]:
    return [vectors[..., k, :] for k in range(4)]


def xyz(xp: Arrays, values: Array, z: Array) -> Array:
    """Reorder values from array order to (x, y, z). `z` is used if there are only two axes."""
    return stack(
        xp, [values[..., -1], values[..., -2], values[..., 0] if values.shape[-1] == 3 else z]
    )


def from_angles(xp: Arrays, angles: Array, terms: list[Array]) -> Array:
    """Return the views of a circular or helical orbit about z, from its `orbit_terms`."""
    angles, (fixed, along, across, *rise) = angles[..., None, None], terms
    vectors = fixed + xp.cos(angles) * along + xp.sin(angles) * across
    return vectors + angles * rise[0] if rise else vectors


def orbit_terms(xp: Arrays, given: dict[str, Array], height: Array, curved: bool) -> list[Array]:
    """Return the factors of 1, cos(angle), sin(angle) and, for a helix, the angle in each view.

    They do not depend on the angles, so new angles cost only a few operations. `height` is a 2D
    detector's step along v.
    """
    view = _view_at_zero(xp, given, height, curved)
    terms = [
        view * xp.float64([0.0, 0.0, 1.0]),
        view * xp.float64([1.0, 1.0, 0.0]),
        stack(xp, [-view[..., 1], view[..., 0], 0.0]),
    ]
    if "pitch" in given:
        rises = xp.float64(np.outer([1, 1, 0, 0], [0, 0, 1]) / (2 * np.pi))
        terms.append(given["pitch"][..., None, None] * rises)
    return terms


def _view_at_zero(xp: Arrays, given: dict[str, Array], height: Array, curved: bool) -> Array:
    spacing, offset = given["detector_spacing"], given["detector_offset"]
    ray, side, up = map(xp.float64, np.eye(3))
    if "axis_tilt" in given:
        ray, up = _turn_towards(xp, ray, up, given["axis_tilt"][..., None])
    is_2d = spacing.shape[-1] == 1
    shift_u, shift_v = offset[..., -1:], 0.0 if is_2d else up * offset[..., :1]

    if "source_detector_distance" in given:
        first = -ray * given["source_isocenter_distance"][..., None]
        distance = given["source_detector_distance"][..., None]
        if curved:  # the offset runs along the arc
            towards, side = _turn_towards(xp, ray, side, shift_u / distance)
            reach = towards * distance
        else:
            reach = ray * distance + side * shift_u
        centre = first + reach + shift_v
    else:
        first, centre = ray, side * shift_u + shift_v

    if "detector_roll" in given:
        side, up = _turn_towards(xp, side, up, given["detector_roll"][..., None])
    step_v = up * (height[..., None] if is_2d else spacing[..., :1])
    return stack(xp, [first, centre, side * spacing[..., -1:], step_v], -2)


def _turn_towards(xp: Arrays, a: Array, b: Array, angle: Array) -> tuple[Array, Array]:
    """Rotate two perpendicular unit vectors in their plane, so that `a` moves towards `b`."""
    cos, sin = xp.cos(angle), xp.sin(angle)
    return a * cos + b * sin, b * cos - a * sin


def from_vectors(xp: Arrays, vectors: Array, height: Array) -> Array:
    if vectors.shape[-1] == 3:
        return vectors
    rows = [stack(xp, [vectors[..., k, 0], vectors[..., k, 1], 0.0]) for k in range(3)]
    return stack(xp, [*rows, stack(xp, [0.0, 0.0, height])], -2)


def from_matrices(
    xp: Arrays, matrices: Array, centre: Array, detector_shape: tuple[int, ...]
) -> Array:
    """Return the views of projection matrices.

    A matrix does not say how far away the detector is, so it is placed at the volume's centre.
    """
    matrices = matrices / xp.max(abs(matrices), axis=(-2, -1), keepdims=True)
    rows = [matrices[..., k, :3] for k in range(3)]
    xp.check(
        independent(xp, *rows),
        "matrices must have an invertible left 3 x 3 block, got a singular one",
    )
    columns = inverse_columns(xp, rows)
    source = -sum(column * matrices[..., k, 3:] for k, column in enumerate(columns))
    depth = dot(xp, rows[2], centre - source)
    xp.check(
        abs(depth) > 1e-12 * norm(xp, rows[2]) * norm(xp, centre - source),
        "matrices must put the volume's centre in front of the source, got w = 0 there",
    )
    u, v, corner = (column * depth for column in columns)
    middle_v, middle_u = ((size - 1) / 2 for size in detector_shape)
    return stack(xp, [source, source + corner + u * middle_u + v * middle_v, u, v], -2)


def independent(xp: Arrays, a: Array, b: Array, c: Array) -> Array:
    """Return False where three vectors lie in one plane, or one of them is zero or NaN."""
    return abs(dot(xp, unit(xp, a), cross(xp, unit(xp, b), unit(xp, c)))) > 1e-12


def shifted(xp: Arrays, vectors: Array, shift: Array, cone: bool) -> Array:
    """Return the views after moving the whole scanner by a vector."""
    is_point = xp.float64([[float(cone)], [1.0], [0.0], [0.0]])
    return vectors + is_point * shift[..., None, :]


def cylinder(xp: Arrays, vectors: Array) -> tuple[Array, Array, Array]:
    """Return a curved detector's central radius vector, its tangent, and the radians per column."""
    source, centre, u, v = split(vectors)
    axis = unit(xp, v)
    radial = without(xp, centre - source, axis)
    tangent = without(xp, without(xp, u, axis), unit(xp, radial))
    return radial, tangent, norm(xp, tangent) / norm(xp, radial)


def ray_steps(xp: Arrays, vectors: Array, point: Array, cone: bool, curved: bool) -> list[Array]:
    """Return the steps from a ray to its neighbours along v and u, where they pass a point."""
    first, centre, u, v = split(vectors)
    if not cone:
        return [without(xp, step, unit(xp, first)) for step in (v, u)]
    normal = unit(xp, cross(xp, u, v))
    if curved:
        depth = norm(xp, without(xp, point - first, unit(xp, v)))
    else:
        depth = abs(dot(xp, point - first, normal))
    return [step * depth / abs(dot(xp, centre - first, normal)) for step in (v, u)]


def column_centres(xp: Arrays, vectors: Array, columns: np.ndarray, curved: bool) -> Array:
    """Return the positions `[..., columns, 3]` of columns that are counted from the centre."""
    vectors, columns = vectors[..., None, :, :], xp.float64(columns[:, None])
    _, centre, u, _ = split(vectors)
    if not curved:
        return centre + u * columns
    radial, tangent, arc = cylinder(xp, vectors)
    return centre + radial * (xp.cos(arc * columns) - 1.0) + tangent * xp.sin(arc * columns) / arc


def with_detector(xp: Arrays, vectors: Array, centre: Array, u: Array, v: Array) -> Array:
    """Return the views with other detectors. Further rows, such as the voxel size, are kept."""
    further = [vectors[..., k, :] for k in range(4, vectors.shape[-2])]
    return stack(xp, [vectors[..., 0, :], centre, u, v, *further], -2)


def centred_on(xp: Arrays, vectors: Array, row: float, column: float, curved: bool) -> Array:
    """Return the views of a part of the detector, given the offset of its centre in pixels."""
    _, _, u, v = split(vectors)
    centre = column_centres(xp, vectors, np.array([column]), curved)[..., 0, :]
    if curved:
        radial, tangent, arc = cylinder(xp, vectors)
        u = tangent * xp.cos(arc * column) - radial * arc * xp.sin(arc * column)
    return with_detector(xp, vectors, centre + v * row, u, v)
