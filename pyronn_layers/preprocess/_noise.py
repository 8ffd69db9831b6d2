"""This module simulates the counts that a detector would measure."""

from __future__ import annotations

import reprlib
from typing import Any

import numpy as np

from .._core import checks, tensors
from .._core.arrays import NUMPY, Array
from .._core.backend import Backend
from ._inputs import check_broadcasts, finite_array

_MOST_PHOTONS = 1e18  # NumPy draws Poisson numbers as 64-bit integers
# Above this mean, the frameworks' float32 Poisson samplers lose accuracy or overflow.
_MANY_PHOTONS = 1e3


def simulate_counts(
    sinogram: Any, photons: Any, electronic_noise: Any = 0, seed: Any = None
) -> Array:
    """Draw Poisson counts with the mean `photons * exp(-sinogram)`, and add Gaussian noise.

    Args:
        sinogram: Line integrals of the attenuation, of any shape. A framework's tensor gives a
            tensor on its device, also inside a graph. The result has no gradient.
        photons: The mean count in air: a number, or an array that broadcasts to the sinogram, as
            for a bowtie filter or a modulated tube current.
        electronic_noise: The Gaussian's standard deviation in counts, also a number or an array.
        seed: An integer, or the framework's generator or key. Without one, every call differs.

    Returns:
        float32 counts. Electronic noise can make them negative.

    >>> counts = simulate_counts(np.full((100, 100), np.log(2)), photons=200, seed=0)
    >>> round(float(counts.mean()))
    100
    """
    if not isinstance(seed, np.random.Generator) and (backend := tensors.framework_of(sinogram)):
        arguments = sinogram, photons, electronic_noise, seed
        return backend.for_call([sinogram]).call(_on_tensors, *arguments)
    sinogram = finite_array("sinogram", sinogram)
    photons = np.asarray(_amount("photons", photons, sinogram.shape))
    electronic_noise = np.asarray(_amount("electronic_noise", electronic_noise, sinogram.shape))
    try:
        random = np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"seed must be None, an integer from 0 on or a Generator, got {reprlib.repr(seed)}"
        ) from error

    with np.errstate(over="ignore", invalid="ignore"):
        mean = photons * np.exp(np.negative(sinogram, dtype=np.float64))
    if not np.all(mean <= _MOST_PHOTONS):
        raise ValueError(
            f"photons * exp(-sinogram) must be at most {_MOST_PHOTONS:g}, got {np.max(mean):g}"
        )
    counts, gaussian, _ = NUMPY.draw(mean, random)
    return NUMPY.float32(counts + electronic_noise * gaussian)


def _on_tensors(xp: Backend, sinogram: Any, photons: Any, noise: Any, seed: Any) -> Array:
    sinogram = xp.data("sinogram", sinogram)
    shape = tensors.static_shape("sinogram", sinogram)
    photons = xp.data("photons", _amount("photons", photons, shape))
    noise = xp.data("electronic_noise", _amount("electronic_noise", noise, shape))
    mean = xp.stop_gradient(photons * xp.exp(-sinogram))
    xp.check(
        xp.isfinite(sinogram) & (mean >= 0) & (mean <= _MOST_PHOTONS) & (noise >= 0),
        f"sinogram must be finite, photons * exp(-sinogram) from 0 to {_MOST_PHOTONS:g}, and "
        "electronic_noise at least 0, got other values",
    )
    few, z, gaussian = xp.draw(xp.minimum(mean, _MANY_PHOTONS), seed)
    # This Cornish-Fisher expansion has the Poisson distribution's mean, variance and skewness.
    many = xp.floor(mean + (xp.sqrt(mean) * z + (z * z - 1) / 6 + 0.5))
    return xp.where(mean < _MANY_PHOTONS, few, many) + xp.stop_gradient(noise) * gaussian


def _amount(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    array = checks.numbers(name, value)
    if (now := tensors.current_value(array)) is not None and np.any(now < 0):
        raise ValueError(f"{name} must be at least 0, got {now.min()}")
    check_broadcasts(name, tensors.static_shape(name, array), shape, "the sinogram's shape")
    return array
