"""This module defines `Scan`, the checked form of a geometry that the operators work with."""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Collection
from typing import Any, ClassVar

import numpy as np

from .. import tensors
from ..algebra import stack
from ..arrays import NUMPY, Array
from ..kernels import Settings
from . import motion, parameters, selection, views

# These values stand in for symbolic tensors in `Scan.estimate`. Lengths have no typical value.
_TYPICAL = {"angles": np.arange(8) * np.pi / 4} | dict.fromkeys(
    ("detector_offset", "volume_offset", *views.ORBIT_OPTIONS), 0.0
)

_PER_VIEW = frozenset({"angles", *parameters.MOTION})


class Scan:
    """A scan holds the arguments that built a geometry. It is immutable and equals only itself.

    `frozen` names the parameters whose tensors carry no gradient.
    """

    # A compiler whose graphs take only numbers and tensors refers to a scan by its `key`.
    living: ClassVar[weakref.WeakValueDictionary[int, Scan]] = weakref.WeakValueDictionary()
    _keys: ClassVar = itertools.count(2**40)  # Dynamo would tie a key to an equal size.

    def __init__(
        self,
        kind: str,
        given: dict[str, Any],
        frozen: Collection[str] = (),
        scanner: Scan | None = None,
    ) -> None:
        """If the `scanner` is given, only the angles and the motion remain to be checked."""
        self.key = next(self._keys)
        self.living[self.key] = self
        self.kind = kind  # the name of the public class
        self.parameters, self.batch_shape = parameters.check(
            given, parameters.RANKS[kind], _PER_VIEW if scanner else None
        )
        self.volume_shape: tuple[int, ...] = self.parameters["volume_shape"]
        self.detector_shape: tuple[int, ...] = self.parameters["detector_shape"]
        self.ndim = len(self.volume_shape)
        self.form = next(name for name in parameters.FORMS if name in self.parameters)
        self.is_cone = kind != "ParallelBeam"  # a fan is a cone with one row
        self.is_curved = self.parameters.get("detector") == "curved"
        self.is_moved = "rotation" in self.parameters

        # A compiled graph may serve all scans that agree in this text.
        self.shapes = str((self.batch_shape, self.volume_shape, self.sinogram_shape))

        self.tensors = {n: x for n, x in self.parameters.items() if tensors.holds_tensor(x)}
        self.frozen = frozenset(frozen) & self.tensors.keys()
        self.is_constant = not self.tensors
        self.learnable = len(self.frozen) < len(self.tensors)
        self.xp = tensors.arrays_for(list(self.tensors.values()))
        self.original: Scan | None = None  # see `with_tensors`
        # The values that tensors have replaced, by name. See `estimate`.
        self.nominal: dict[str, Any] = {}
        if scanner:
            self.scanner, self._constant_terms = scanner, scanner._constant_terms
        elif self.is_constant:
            with np.errstate(all="ignore"):
                self._check_views()

    @classmethod
    def of(cls, kind: str, **given: Any) -> Scan:
        """Return a scan that has the public constructors' defaults for all that is not given."""
        return cls(kind, parameters.with_defaults(kind, given))

    def _check_views(self) -> None:
        vectors = self.world_vectors()
        first, centre, u, v = views.split(vectors)
        valid = views.independent(NUMPY, centre - first if self.is_cone else first, u, v)
        if not valid.all():
            raise ValueError(
                f"{self.form} must give a ray and detector axes that are independent, "
                f"got a degenerate view at index {np.argwhere(~valid)[0, 1]}"
            )
        if self.is_curved:
            angle = views.cylinder(NUMPY, vectors)[2].max(initial=0) * self.detector_shape[-1]
            if not angle < 3.1:
                raise ValueError(f"a curved detector must span under 3.1 radians, got {angle:.3g}")

    @functools.cached_property
    def sinogram_shape(self) -> tuple[Any, ...]:
        """This is `(views, u)` or `(views, v, u)`. A graph may leave the views open, as None."""
        return (parameters.view_count(self.parameters, self.ndim), *self.detector_shape)

    @property
    def is_regular(self) -> bool:
        """In a regular scan, every view is the first one, rotated about z and perhaps raised."""
        return self.form == "angles" and not self.is_moved

    @functools.cached_property
    def scanner(self) -> Scan | None:
        """The scanner is the constant scan that has only the view at angle 0, and no motion.

        Scans that differ only in their angles or their motion share it, and with it all that is
        remembered about it. It is None for vectors and matrices, or if a length is a tensor.
        """
        if self.form != "angles" or self.tensors.keys() - _PER_VIEW:
            return None
        shared = {name: x for name, x in self.parameters.items() if name not in _PER_VIEW}
        return Scan(self.kind, shared | {"angles": [0.0]})

    def states(self, name: str) -> bool:
        """Return whether the scan has this parameter with a value that may be other than zero."""
        return name in self.tensors or bool(np.count_nonzero(self.parameters.get(name, 0)))

    @functools.cached_property
    def settings(self) -> Settings:
        return Settings(
            (1, *self.volume_shape)[-3:],
            (1, *self.detector_shape)[-2:],
            "cone" if self.is_cone else "parallel",
            "curved" if self.is_curved else "flat",
            learnable=self.learnable,
        )

    # These methods return float64 arrays of `xp`.

    def read(self, name: str) -> Array:
        """Return a parameter as `[geometries, views or 1, ...]`, in array order."""
        array = parameters.read(self.xp, name, self.parameters[name], self.ndim)
        return self.xp.stop_gradient(array) if name in self.frozen else array

    def voxel_size(self) -> Array:
        """Return `[geometries, 1, 3]` as (x, y, z). A 2D voxel is as high as it is wide."""
        spacing = self.read("volume_spacing")
        return views.xyz(self.xp, spacing, spacing[..., -1])

    def volume_centre(self) -> Array:
        """Return the position of the volume's centre as `[geometries, 1, 3]`, in (x, y, z)."""
        return views.xyz(self.xp, self.read("volume_offset"), 0.0)

    def world_vectors(self) -> Array:
        """Return `[geometries, views, 4, 3]`, as the module `views` describes them."""
        xp, terms = self.xp, self._constant_terms
        if self.form == "angles":
            orbit = list(map(xp.float64, terms[1:])) if terms else self._orbit_terms()
            vectors = views.from_angles(xp, self.read("angles"), orbit)
        elif self.form == "vectors":
            vectors = views.from_vectors(xp, self.read("vectors"), self.voxel_size()[..., 2])
        else:
            matrices, centre = self.read("matrices"), self.volume_centre()
            vectors = views.from_matrices(xp, matrices, centre, self.detector_shape)
        if self.is_moved:
            turn, shift = map(self.read, parameters.MOTION)
            centre = self.volume_centre()
            vectors = motion.seen_by_object(xp, vectors, turn, shift, centre, self.is_cone)
        if not self.batch_shape:
            return vectors
        # Items may differ in their volumes alone.
        placement = xp.float64(terms[0]) if terms else self._placement()
        return vectors + xp.zeros_like(placement[..., :1, :])

    def op_vectors(self, world_vectors: Array | None = None) -> Array:
        """Return the `[geometries, views, 5, 3]` that the kernels take, for these or other views.

        They are measured from the volume's centre, and their fifth row is the voxel size.
        """
        if world_vectors is None:
            return (
                self._own_op_vectors if self.is_constant else self.op_vectors(self.world_vectors())
            )
        xp, terms = self.xp, self._constant_terms
        padded = xp.concatenate([world_vectors, xp.zeros_like(world_vectors[..., :1, :])], -2)
        return padded + (xp.float64(terms[0]) if terms else self._placement())

    def _placement(self) -> Array:
        """Return `[geometries, 1, 5, 3]`, which `op_vectors` adds to the world vectors."""
        size, shift = self.voxel_size(), -self.volume_centre()
        return stack(self.xp, [shift * float(self.is_cone), shift, 0.0, 0.0, size], -2)

    def _orbit_terms(self) -> list[Array]:
        names = self.parameters.keys() & set(views.ORBIT)
        names |= set(filter(self.states, views.ORBIT_OPTIONS))
        given = {name: self.read(name) for name in names}
        return views.orbit_terms(self.xp, given, self.voxel_size()[..., 2], self.is_curved)

    @functools.cached_property
    def _constant_terms(self) -> list[np.ndarray] | None:
        """These are the placement and then the orbit's terms, if the scan has a `scanner`."""
        if self.is_constant and self.form == "angles":
            return [self._placement(), *self._orbit_terms()]
        return self.scanner._constant_terms if self.scanner else None

    @functools.cached_property
    def _own_op_vectors(self) -> np.ndarray:
        return self.op_vectors(self.world_vectors())

    def user_vectors(self) -> Array:
        """Return the views in the shape that `from_vectors` takes."""
        vectors = self.world_vectors()[..., : self.ndim + 1, : self.ndim]
        return vectors if self.batch_shape else vectors[0]

    # These methods return other scans.

    def derive(self, given: dict[str, Any], frozen: Collection[str]) -> Scan:
        """Return a scan with other parameters, which remembers the values that tensors replace."""
        names = (given.keys() | self.parameters.keys()) - _PER_VIEW
        is_alike = all(given.get(name) is self.parameters.get(name) for name in names)
        scan = Scan(self.kind, given, frozen, self.scanner if is_alike else None)
        earlier = self.parameters | self.nominal
        scan.nominal = {name: earlier[name] for name in scan.tensors if name in earlier}
        return scan

    def replace(self, **changes: Any) -> Scan:
        return self.derive({**self.parameters, **changes}, self.frozen - changes.keys())

    def without_motion(self, **changes: Any) -> Scan:
        """Return the scan of an object that holds still, with some parameters replaced."""
        if not (self.is_moved or changes):
            return self
        still = {n: x for n, x in self.parameters.items() if n not in parameters.MOTION}
        return self.derive(still | changes, self.frozen)

    def with_tensors(self, given: dict[str, Any], frozen: Collection[str]) -> Scan:
        """Return a copy of this constant scan with tensors in place of some of its numbers.

        The copy lasts for one call. Its `original` is this scan, which supplies the cached results
        and the values that a graph hides.
        """
        if not given:
            return self
        scan = self.derive({**self.parameters, **given}, frozen)
        scan.original = self
        return scan

    def with_vectors(self, vectors: Array, **changes: Any) -> Scan:
        """Return a scan with the same volume and detector, and these `user_vectors` as views."""
        kept = (*parameters.STATIC, "volume_spacing", "volume_offset")
        given = {name: value for name, value in self.parameters.items() if name in kept}
        frozen = self.frozen if self.learnable else {*self.frozen, "vectors"}
        given = parameters.with_defaults(self.kind, {"vectors": vectors, **given, **changes})
        return self.derive(given, frozen)

    def with_views(self, indices: Any) -> Scan:
        """Return the scan of some views, which an array or a tensor of indices from 0 on names."""
        changes = {
            name: selection.take_views(name, value, self.ndim, indices)
            for name, value in self.parameters.items()
            if selection.differs_per_view(name, value, self.ndim)
        }
        from_numbers = changes.keys() - self.tensors.keys()
        return self.derive({**self.parameters, **changes}, self.frozen | from_numbers)

    def snapshot(self) -> Scan:
        """Return the constant scan that has the current values of the tensors and variables."""
        now = {name: tensors.current_value(value) for name, value in self.tensors.items()}
        for name, value in now.items():
            if value is None:
                raise ValueError(f"the geometry's {name} must have a value, got a symbolic tensor")
        return self.replace(**now) if now else self

    def snapshot_if_known(self) -> Scan | None:
        """Return `snapshot`, or else `original` if the values are symbolic or invalid."""
        try:
            return self.snapshot()
        except ValueError:
            return self.original

    def estimate(self) -> Scan | None:
        """Return a constant scan without motion that is like this one, to size a graph's arrays.

        A symbolic tensor counts as the value that it replaced. The result is None if a length has
        no such value.
        """
        still, values = self.without_motion(), {}
        for name, tensor in still.tensors.items():
            options = tensor, still.nominal.get(name, tensor), _TYPICAL.get(name, tensor)
            known = (x for x in map(tensors.current_value, options) if x is not None)
            if (value := next(known, None)) is None:
                return None
            values[name] = value
        try:
            return still.replace(**values)
        except ValueError:  # The values are invalid, or their batch sizes differ.
            return None
