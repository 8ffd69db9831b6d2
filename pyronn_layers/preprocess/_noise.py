"""Simulates the counts that a detector would measure."""

from __future__ import annotations

import reprlib
from typing import Any

import numpy as np

from .._core import checks
from ._inputs import check_broadcasts, finite_array

_MOST_PHOTONS = 1e18  # NumPy draws Poisson numbers as 64-bit integers


def simulate_counts(
    sinogram: Any, photons: Any, electronic_noise: Any = 0, seed: Any = None
) -> np.ndarray:
    """Draw Poisson counts with the mean `photons * exp(-sinogram)`, and add Gaussian noise.

    Args:
        sinogram: Line integrals of the attenuation, of any shape.
        photons: The mean count in air: a number, or an array that broadcasts to the sinogram, as
            for a bowtie filter or a modulated tube current.
        electronic_noise: The Gaussian's standard deviation in counts, also a number or an array.
        seed: An integer or a `numpy.random.Generator`. Without one, every call differs.

    Returns:
        float32 counts. Electronic noise can make them negative.

    >>> counts = simulate_counts(np.full((100, 100), np.log(2)), photons=200, seed=0)
    >>> round(float(counts.mean()))
    100
    """
    sinogram = finite_array("sinogram", sinogram)
    photons = _amount("photons", photons, sinogram.shape)
    electronic_noise = _amount("electronic_noise", electronic_noise, sinogram.shape)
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
    counts = np.asarray(random.poisson(mean), np.float32)
    if electronic_noise.any():
        counts += electronic_noise * random.standard_normal(counts.shape, np.float32)
    return counts


def _amount(name: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = checks.numbers(name, checks.real_array(name, value))
    if np.any(array < 0):
        raise ValueError(f"{name} must be at least 0, got {array.min()}")
    check_broadcasts(name, array.shape, shape, "the sinogram's shape")
    return array
