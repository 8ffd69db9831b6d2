"""This module defines `Geometry`, with the public methods that all beams share."""

from __future__ import annotations

from typing import Any, ClassVar, TypeVar

import numpy as np

from .. import tensors
from ..arrays import Array
from . import astra, odl, plot, pyronn, rays, selection, text, tigre
from .config import FORMAT_VERSION, migrated, read_config, write_config
from .recipes import Recipe, postponable
from .scan import Scan

G = TypeVar("G", bound="Geometry")


class Geometry:
    """A geometry describes a scan. This is the base of `ParallelBeam`, `FanBeam` and `ConeBeam`.

    A geometry is immutable, and each argument that built it is an attribute. One that is built from
    numbers is fixed. One that is built from tensors or variables is learnable: it reads them at
    every use, and gradients reach them.

    Lengths have any one unit, and angles are in radians. Shapes, spacings and offsets are in array
    order, and a scalar stands for every axis. Angles and lengths may have a leading batch axis,
    which gives each item its own scan.

    Attributes:
        volume_shape: `(y, x)` or `(z, y, x)`, in voxels.
        detector_shape: `u` or `(v, u)`, in pixels.
        angles: The angle of each view. At angle a, the central ray runs along (cos a, sin a).
        volume_spacing: A voxel's size.
        volume_offset: The position of the volume's centre.
        detector_spacing: A pixel's size, on the detector.
        detector_offset: The position of the detector's centre, from the central ray.
        detector_roll: In 3D, the rotation of u towards v about the detector's centre.
        axis_tilt: In 3D, the angle by which the central ray rises towards +z, as in laminography.
        rays_per_pixel: With `"auto"`, a pixel that is wider than the voxels is the mean over its
            area. A number, or `(v, u)`, makes it the mean of that many rays. `fbp` ignores it.

    >>> import pyronn_layers.numpy as pl
    >>> geometry = pl.ParallelBeam(volume_shape=(8, 8), detector_shape=12, angles=[0.0, 1.5])
    >>> finer = geometry.replace(volume_shape=(16, 16), volume_spacing=0.5)
    >>> finer.volume_spacing, pl.Geometry.from_config(finer.get_config()) == finer
    (0.5, True)
    """

    _KIND: ClassVar[str] = ""
    _classes: ClassVar[dict[str, Any]] = {}  # the three public ones, by kind
    _scan: Scan
    _recipe: Recipe | None = None  # stands in for the scan, until that is needed

    volume_shape: tuple[int, ...]
    detector_shape: tuple[int, ...]

    def __init_subclass__(cls) -> None:
        if "_KIND" in vars(cls):
            cls._classes.setdefault(cls._KIND, cls)

    def __init__(self, **given: Any) -> None:
        if not self._KIND:
            raise TypeError("Geometry is abstract: build a ParallelBeam, FanBeam or ConeBeam")
        if tensors.is_reading_bytecode():
            object.__setattr__(self, "_recipe", self._of(given)._recipe)
        else:
            self.__dict__["_scan"] = Scan(self._KIND, given)

    @classmethod
    @postponable
    def _of(cls: type[G], given: dict[str, Any]) -> G:
        return cls._around(Scan(cls._KIND, given))

    @classmethod
    def _around(cls: type[G], scan: Scan) -> G:
        geometry = cls.__new__(cls)
        geometry.__dict__["_scan"] = scan
        return geometry

    @postponable
    def _with_tensors(self: G, given: dict[str, Any], frozen: tuple[str, ...]) -> G:
        return self._around(self._scan.with_tensors(given, frozen))

    @property
    def sinogram_shape(self) -> tuple[int, ...]:
        """One sinogram has the shape `(views, u)` or `(views, v, u)`."""
        return self._scan.sinogram_shape

    @property
    def learnable(self) -> bool:
        """A geometry is learnable if gradients reach a tensor or variable among its arguments."""
        return self._scan.learnable

    @property
    def vectors(self) -> Array:
        """These vectors describe each view, in the form that `from_vectors` takes."""
        return self._scan.user_vectors()

    @postponable
    def replace(self: G, **changes: Any) -> G:
        """Return a copy of this geometry in which the named arguments have new values."""
        names = self._scan.parameters.keys()
        for name in changes.keys() - names:
            raise TypeError(f"replace takes {', '.join(names)}, got {name}")
        return self._around(self._scan.replace(**changes))

    @postponable
    def fixed(self: G) -> G:
        """Return a copy of this geometry that passes no gradient to its tensors and variables.

        The copy still reads them at every use. Like a geometry built from numbers, it has
        derivatives of every order with respect to the data, also in forward mode.

        >>> import tensorflow as tf, pyronn_layers as pl
        >>> angles = tf.Variable([0.0, 1.5])
        >>> geometry = pl.ParallelBeam(volume_shape=(8, 8), detector_shape=12, angles=angles)
        >>> geometry.learnable, geometry.fixed().learnable
        (True, False)
        """
        scan = self._scan
        return self._around(scan.derive(scan.parameters, frozen=scan.tensors))

    @postponable
    def select_views(self: G, indices: Any) -> G:
        """Return the scan that has only some of these views, in the order given.

        `indices` is a slice, a boolean mask, or integers `[count]`. Integers `[batch, count]` give
        each item its own views. They may be a tensor that a graph draws at random. A fixed geometry
        stays fixed. Learnable angles, vectors or motion are read now, so select them inside the
        function that is differentiated.

        >>> import pyronn_layers as pl
        >>> geometry = pl.ParallelBeam(volume_shape=(4, 4), detector_shape=6, angles=[0, 0.5, 1])
        >>> geometry.select_views([2, 0]).angles.tolist()
        [1.0, 0.0]
        """
        scan = self._scan
        return self._around(scan.with_views(selection.check(indices, scan.sinogram_shape[0])))

    @postponable
    def moved(self: G, *, rotation: Any = 0.0, translation: Any = 0.0) -> G:
        """Return the geometry of a scan in which the object moves rigidly from view to view.

        In each view the object is first rotated about the volume's centre, and then translated.
        `rotation` is in radians: `[views]` in 2D, and rotation vectors `[views, 3]` in 3D.
        `translation` is `[views, 2]` or `[views, 3]`. Vectors are (x, y, z). Either may leave out
        the view axis, have a batch axis before it, or be a tensor or a variable. Both become
        arguments of the result, like any other.

        >>> import numpy as np, pyronn_layers.numpy as pl
        >>> geometry = pl.ParallelBeam(volume_shape=(1, 1), detector_shape=3, angles=[0.0, 0.0])
        >>> pl.project([[1.0]], geometry.moved(translation=[[0, 0], [0, 1]])).tolist()
        [[0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
        """
        still = self._scan
        if still.is_moved:
            if still.learnable:
                raise ValueError(
                    "a learnable geometry takes one motion, and this one has been moved; change "
                    "its motion with replace(rotation=..., translation=...)"
                )
            still = still.with_vectors(still.user_vectors())
        return self._around(still.replace(rotation=rotation, translation=translation))

    def rays(self) -> tuple[Array, Array]:
        """Return the origin and the unit direction of the ray through each pixel's centre.

        Both are float32 `[*sinogram_shape, 2 or 3]`, as (x, y) or (x, y, z), after any batch axis
        of the geometry. The origin is the source, or for a parallel beam the pixel's centre, where
        the ray extends both ways. A learnable geometry gives tensors that carry its gradients.

        >>> import pyronn_layers.numpy as pl
        >>> geometry = pl.ParallelBeam(volume_shape=(2, 2), detector_shape=2, angles=[0.0])
        >>> origins, directions = geometry.rays()
        >>> origins[0, :, 1].tolist(), directions[0, 0].tolist()
        ([-0.5, 0.5], [1.0, 0.0])
        """
        return rays.origins_and_directions(self._scan)

    def plot(self, ax: Any = None, *, view: int = 0) -> Any:
        """Draw the volume, the trajectory and one view with matplotlib, and return the axes.

        `ax` gives the axes to draw on, which must be 3D for a 3D scan, and `view` picks the view.
        If the geometry differs between batch items, the first item is drawn.
        """
        return plot.draw_scan(self._scan.snapshot(), ax, view)

    def get_config(self) -> dict[str, Any]:
        """Return a dictionary that `json` can write, with the current values of any variables."""
        return write_config(self._scan)

    @classmethod
    def from_config(cls: type[G], config: dict[str, Any]) -> G:
        """Return the fixed geometry that `get_config` of this or an earlier release described."""
        fitting = {kind: each for kind, each in cls._classes.items() if issubclass(each, cls)}
        return read_config(config, fitting)

    @staticmethod
    def from_astra(
        volume_geometry: dict[str, Any], projection_geometry: dict[str, Any]
    ) -> Geometry:
        """Convert the volume geometry and the projection geometry of the ASTRA Toolbox.

        Volumes and 2D sinograms are laid out as in ASTRA. Its 3D sinograms are `[v, view, u]`:
        swap their first two axes.

        >>> window = {"WindowMinX": -4, "WindowMaxX": 4, "WindowMinY": -4, "WindowMaxY": 4}
        >>> volume = {"GridRowCount": 8, "GridColCount": 8, "option": window}
        >>> scan = dict(type="parallel", DetectorWidth=1, DetectorCount=12, ProjectionAngles=[0, 1])
        >>> Geometry.from_astra(volume, scan).sinogram_shape
        (2, 12)
        """
        return geometry_of(astra.read(volume_geometry, projection_geometry))

    @staticmethod
    def from_odl(ray_transform: Any) -> Geometry:
        """Return the geometry of an ODL `RayTransform`, so that `project` computes the same.

        In 2D, volumes and sinograms keep ODL's order of axes. In 3D, pass `volume.T` and
        `sinogram.swapaxes(-1, -2)`, which turn `[x, y, z]` and `[view, u, v]` into our order.
        """
        return geometry_of(odl.read(ray_transform))

    @staticmethod
    def from_tigre(geo: Any, angles: Any) -> Geometry:
        """Return the geometry in which `project` computes `tigre.Ax(volume, geo, angles)`.

        `geo` is a geometry of TIGRE's Python interface, and `angles` is `[views]` or ZYZ Euler
        angles `[views, 3]`. Volumes and projections keep TIGRE's order of axes.
        """
        return geometry_of(tigre.read(geo, angles))

    @staticmethod
    def from_pyronn(geometry: Any) -> Geometry:
        """Convert a geometry object of the client `pyronn`, whose trajectory must be set."""
        if isinstance(geometry, Geometry):
            raise TypeError(f"{pyronn.EXPECTED}, got {type(geometry).__name__}")
        return geometry_of(pyronn.read(geometry))

    def __getattr__(self, name: str) -> Any:
        if (recipe := self._recipe) is not None:
            self.__dict__["_scan"] = recipe.build()._scan
            self.__dict__["_recipe"] = None
            return getattr(self, name)
        given = self.__dict__["_scan"].parameters if "_scan" in self.__dict__ else {}
        if name not in given:
            raise AttributeError(
                f"this {type(self).__name__} has no {name!r}; it was built from {', '.join(given)}"
            )
        value = given[name]
        return value.item() if isinstance(value, np.ndarray) and value.ndim == 0 else value

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a geometry is immutable; use replace({name}=...) for a changed one")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __reduce__(self) -> tuple[Any, ...]:
        scan = self._scan
        return _rebuild, (type(self), scan.parameters, scan.frozen, FORMAT_VERSION)

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return False
        ours, theirs = self._scan.parameters, scan_of(other).parameters
        if tensors.holds_tensor([*ours.values(), *theirs.values()]):
            return self is other
        return ours.keys() == theirs.keys() and all(
            np.array_equal(ours[name], theirs[name]) for name in ours
        )

    def __hash__(self) -> int:
        return hash((type(self), self.volume_shape, self.sinogram_shape))

    def __repr__(self) -> str:
        return text.describe(type(self).__name__, self._scan)


def _rebuild(cls: type[G], given: dict[str, Any], frozen: frozenset[str], version: int = 1) -> G:
    """Unpickle a geometry. Stored pickles refer to this function by its name."""
    scan = Scan(cls._KIND, given, frozen)
    return cls._around(scan.replace(**migrated(scan, given, version)))


def scan_of(geometry: Any) -> Scan:
    if not isinstance(geometry, Geometry):
        raise TypeError(
            f"geometry must be a ParallelBeam, FanBeam or ConeBeam, got {type(geometry).__name__}"
        )
    return geometry._scan


def geometry_of(scan: Scan) -> Geometry:
    return Geometry._classes[scan.kind]._around(scan)
