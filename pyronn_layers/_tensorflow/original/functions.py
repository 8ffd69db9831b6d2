"""These are PYRO-NN-Layers' six functions, with the original names, arguments and scales.

Shapes have no batch axis, and every other argument has one entry per item. Only the volume or the
sinogram has a gradient. `step_size` and `hardware_interp` change nothing.
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from .running import backproject, project
from .versions import of_version_0_1


@of_version_0_1
def parallel_projection2d(
    volume: Any,
    projection_shape: Any,
    volume_origin: Any,
    detector_origin: Any,
    volume_spacing: Any,
    detector_spacing: Any,
    ray_vectors: Any,
    name: str | None = None,
) -> tf.Tensor:
    """Return line integrals times `norm(unit_ray * volume_spacing)`, as `[batch, view, u]`.

    All six functions are PYRO-NN-Layers 0.1.0's, and take their arguments in this way.

    Args:
        volume: `[batch, y, x]`.
        projection_shape: `(views, u)`, without the batch axis.
        volume_origin: `[batch, 2]`, the centre of voxel 0 as lengths (y, x).
        detector_origin: `[batch, 1]`, the centre of pixel 0.
        volume_spacing: `[batch, 2]`, as (y, x).
        detector_spacing: `[batch, 1]`.
        ray_vectors: `[batch, views, 2]`, the rays' directions as (x, y).
        name: The name of the result's op.

    >>> scan = [[-0.5, -0.5]], [[-0.5]], [[1, 1]], [[1]], [[[1, 0]]]
    >>> parallel_projection2d(tf.ones((1, 2, 2)), (1, 2), *scan).numpy().tolist()
    [[[2.0, 2.0]]]
    """
    return project(2, **locals())


@of_version_0_1
def parallel_backprojection2d(
    sinogram: Any,
    volume_shape: Any,
    volume_origin: Any,
    detector_origin: Any,
    volume_spacing: Any,
    detector_spacing: Any,
    ray_vectors: Any,
    name: str | None = None,
) -> tf.Tensor:
    """Return `pi / views * sum(p)` over the interpolated sinogram `p`, as `[batch, y, x]`.

    >>> scan = [[-0.5, -0.5]], [[-0.5]], [[1, 1]], [[1]], [[[1, 0]]]
    >>> tuple(parallel_backprojection2d(tf.ones((1, 1, 2)), (2, 2), *scan).shape)
    (1, 2, 2)
    """
    return backproject(2, **locals())


@of_version_0_1
def fan_projection2d(
    volume: Any,
    projection_shape: Any,
    volume_origin: Any,
    detector_origin: Any,
    volume_spacing: Any,
    detector_spacing: Any,
    source_2_isocenter_distance: Any,
    source_2_detector_distance: Any,
    central_ray_vectors: Any,
    name: str | None = None,
) -> tf.Tensor:
    """Return line integrals times `norm(unit_ray * volume_spacing)`, as `[batch, view, u]`.

    The two distances are `[batch]`, and `central_ray_vectors` is `[batch, views, 2]`.

    >>> scan = [[-0.5, -0.5]], [[-1]], [[1, 1]], [[2]], [10], [20], [[[1, 0]]]
    >>> tuple(fan_projection2d(tf.ones((1, 2, 2)), (1, 2), *scan).shape)
    (1, 1, 2)
    """
    return project(2, **locals())


@of_version_0_1
def fan_backprojection2d(
    sinogram: Any,
    volume_shape: Any,
    volume_origin: Any,
    detector_origin: Any,
    volume_spacing: Any,
    detector_spacing: Any,
    source_2_isocenter_distance: Any,
    source_2_detector_distance: Any,
    central_ray_vectors: Any,
    name: str | None = None,
) -> tf.Tensor:
    """Return `sid * sdd * pi / views * sum(p / distance(pixel, source)^2)` as `[batch, y, x]`.

    >>> scan = [[-0.5, -0.5]], [[-1]], [[1, 1]], [[2]], [10], [20], [[[1, 0]]]
    >>> tuple(fan_backprojection2d(tf.ones((1, 1, 2)), (2, 2), *scan).shape)
    (1, 2, 2)
    """
    return backproject(2, **locals())


@of_version_0_1
def cone_projection3d(
    volume: Any,
    projection_shape: Any,
    volume_origin: Any,
    volume_spacing: Any,
    projection_matrices: Any,
    step_size: Any,
    projection_multiplier: Any,
    hardware_interp: bool = False,
    name: str | None = None,
) -> tf.Tensor:
    """Return `[batch, view, v, u]` line integrals. Only `original_gradients` uses the multiplier.

    `projection_matrices` is `[batch, views, 3, 4]`, and `projection_multiplier` is `[batch]`.
    `step_size` and `hardware_interp` change nothing.

    >>> matrix = [[0.5, 10, 0, 5], [0.5, 0, 10, 5], [1, 0, 0, 10]]
    >>> scan = [[-0.5] * 3], [[1] * 3], [[matrix]], [1], [1]
    >>> tuple(cone_projection3d(tf.ones((1, 2, 2, 2)), (1, 2, 2), *scan).shape)
    (1, 1, 2, 2)
    """
    del step_size, hardware_interp
    return project(3, **locals())


@of_version_0_1
def cone_backprojection3d(
    sinogram: Any,
    volume_shape: Any,
    volume_origin: Any,
    volume_spacing: Any,
    projection_matrices: Any,
    step_size: Any,
    projection_multiplier: Any,
    hardware_interp: bool = False,
    name: str | None = None,
) -> tf.Tensor:
    """Return `projection_multiplier * sum(p / w^2)` as `[batch, z, y, x]`. The matrices give `w`.

    >>> matrix = [[0.5, 10, 0, 5], [0.5, 0, 10, 5], [1, 0, 0, 10]]
    >>> scan = [[-0.5] * 3], [[1] * 3], [[matrix]], [1], [1]
    >>> tuple(cone_backprojection3d(tf.ones((1, 1, 2, 2)), (2, 2, 2), *scan).shape)
    (1, 2, 2, 2)
    """
    del step_size, hardware_interp
    return backproject(3, **locals())
