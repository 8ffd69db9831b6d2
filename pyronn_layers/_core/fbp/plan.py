"""A plan is all that filtered back projection derives from a circular scan without its data."""

from __future__ import annotations

from typing import NamedTuple, cast

import numpy as np

from .. import blocks, checks, memo
from ..algebra import centred, dot, stack, unit, without
from ..arrays import NUMPY, Array, Arrays, may_hold
from ..backend import Run
from ..geometry import Scan, views
from ..kernels import Settings
from .angular_sampling import Coverage
from .antialiasing import Shadow, find_shadow
from .families import Families
from .field import TIE, Field, measure_field
from .orbit import USE_SOLVERS, Orbit, check_orbit, find_orbit, is_on_its_side, is_upright
from .rays import Detector, Rays, Shear
from .redundancy import WEIGHTINGS
from .shear import heights, sheared_vectors
from .truncation import extension
from .weighting import Weighting, leaves_a_turn
from .weights import Weights


class Views(NamedTuple):
    """These are some views, with all that it takes to filter and to back project them.

    Every array in them is `[geometries, views or 1, ...]`, so that `of_views` can cut it.
    """

    vectors: Array  # The kernels' vectors.
    weights: Weights
    shear: Shear | None
    shadow: Shadow
    kept: Array = None  # `[geometries, 1, columns]`: what each filtered column counts for.
    source: Array = None  # The indices of the views whose data virtual views take.

    def of_views(self, run: Run, xp: Arrays | None = None) -> Views:
        if run is blocks.EVERYTHING:
            return self
        return blocks.map_arrays(lambda array: blocks.cut(array, run, xp), self)


class Plan(NamedTuple):
    swapped: bool  # Whether u and v must change places, as they have in all that follows.
    settings: Settings
    view_sets: list[Views]  # The measured views, and then any virtual ones.
    margin: int  # Filtered rows go on for so many columns on each side of the detector.
    padding: int  # Rows are weighted with so many more columns on each side.
    extrapolate: bool
    arc: Array  # `[geometries, 1]`: a curved detector's radians per column.
    lags: int  # A filter's response should serve so many. The bare ramp serves any further ones.
    is_irregular: bool  # Whether no one formula would serve the views of a centred detector.


def plan_for(scan: Scan, weighting: str, extrapolate: bool = False, antialias: bool = True) -> Plan:
    checks.choice("weighting", weighting, WEIGHTINGS)
    flags = checks.flag("extrapolate", extrapolate), checks.flag("antialias", antialias)
    return _plan(scan, weighting, *flags)


@memo.once_if_constant
def _plan(scan: Scan, weighting: str, extrapolate: bool, antialias: bool) -> Plan:
    return Planner(scan, weighting).plan(extrapolate, antialias)


def _survey(scan: Scan, vectors: Array = None) -> tuple[Orbit, Detector, Field, Array]:
    """Return the orbit, the detector, its field of view, and how far that is a half-fan."""
    vectors = scan.world_vectors() if vectors is None else vectors
    orbit, (rows, columns) = find_orbit(scan, vectors), scan.settings.detector_shape
    check_orbit(scan, vectors, orbit)
    detector = Detector(scan, vectors, orbit)
    field = measure_field(scan.xp, detector.rays, rows, columns)
    return orbit, detector, field, field.half_fan(scan.xp, columns)


_survey_of_scanner = memo.once(_survey)


@memo.once
def _shadow_of_scanner(scanner: Scan) -> Shadow:
    return Planner(scanner, "uniform")._shadow()


class Planner:
    """A planner surveys a scan, and raises ValueError if it does not suit `fbp`.

    What concerns the detector is read from `still`. If the views are only turned, that is the
    first one alone, which is known while a graph is traced even if the angles or the
    volume's offset are not.
    """

    def __init__(self, scan: Scan, weighting: str) -> None:
        self._swapped, self._name = is_on_its_side(scan), weighting
        if self._swapped:
            vectors = scan.xp.take(scan.user_vectors(), scan.xp.indices([0, 1, 3, 2]), axis=-2)
            scan = scan.with_vectors(vectors, detector_shape=scan.detector_shape[::-1])
        self.scan, self._vectors, xp = scan, scan.world_vectors(), scan.xp
        has_free_angles = scan.is_regular and "angles" in scan.tensors
        still = scan
        if scan.is_regular and "volume_offset" in scan.tensors:
            still = scan.replace(volume_offset=0.0)
        self._has_scanner = scan.is_regular and still.scanner is not None
        if self._has_scanner:
            self._still = cast(Scan, still.scanner)
            survey = _survey_of_scanner(self._still)
        else:
            self._still = still.replace(angles=[0.0]) if has_free_angles else still
            survey = _survey(self._still, self._vectors if self._still is scan else None)
        self.orbit, self.detector, field, self._half_fan = survey

        if scan.is_regular:
            angles = scan.read("angles")
            self._angles = angles - angles[:, :1] + 0 * self._vectors[:, :1, 0, 0]
        else:
            inward, side = self.orbit.inward, self.orbit.side
            self._angles = xp.arctan2(*(dot(xp, inward, x[:, :1])[..., 0] for x in (side, inward)))
        self._known = xp.known(self._angles)
        if scan.is_regular and not has_free_angles:  # These are known in a graph too.
            self._known = np.atleast_2d(scan.parameters["angles"])
        self.coverage = Coverage(xp, self._angles, 2 * np.pi, self._known)
        self._rows, self._columns = scan.settings.detector_shape
        self._may_fade = weighting in ("auto", "displaced")
        self._may_fade = self._may_fade and may_hold(self._still.xp, self._half_fan > 0)
        if self._may_fade:
            self._check_reach(field)
        self._rays, self._shear, self._field = self._lines_to_filter(field)

    def _check_reach(self, field: Field) -> None:
        """Over limited angles, a detector may follow an object that lies off the axis."""
        xp, coverage = self.scan.xp, self.coverage
        reach, half_fan = map(xp.float64, (field.short_reach(self._still.xp), self._half_fan))
        is_limited = (coverage.arc()[1] < 0.9 * np.pi) | (coverage.step() > 0.6 * np.pi)
        xp.check(
            (reach > 0) | (half_fan <= 0) | is_limited,
            "geometry must have a detector that reaches across the rotation axis for fbp, got one "
            f"that is displaced too far; check detector_offset, which is a length{USE_SOLVERS}",
        )

    def _lines_to_filter(self, field: Field) -> tuple[Rays, Shear | None, Field]:
        still, xp, detector = self._still, self._still.xp, self.detector
        if still.ndim == 2 or is_upright(still):
            return detector.rays, None, field
        amount, is_steep = detector.askew(), self._may_fade
        if is_steep and self._name == "auto" and still.is_regular:
            is_steep = may_hold(self.scan.xp, leaves_a_turn(self.coverage) > 0)
        if is_steep:  # Across a steep fade, even a slight roll must be corrected.
            amount = xp.maximum(amount, self._half_fan)
        if not may_hold(xp, amount > 0):
            return detector.rays, None, field
        rays, shear = detector.corrected(amount)
        field = measure_field(xp, rays, self._rows, self._columns)
        if not still.is_constant:
            return rays, shear, field
        # What moves no pixel by a thousandth of its size is left out.
        if np.all(abs(rays.rise[..., :2]) * self._rows <= 1e-3 * abs(rays.along[..., :1])):
            rays = rays._replace(lean=None)
        moves = abs(heights(NUMPY, shear, np.array([-0.5, 0.5]) * self._columns)) > 1e-3
        return rays, shear if moves.any() else None, field

    def families(self) -> Families:
        angles, is_cone = self._angles, self.scan.is_cone
        return Families(self._still.xp, self._field, self.coverage, angles, is_cone, self._columns)

    def plan(self, extrapolate: bool, antialias: bool) -> Plan:
        scan, xp, rays = self.scan, self.scan.xp, self._rays
        weighting = Weighting(self.coverage, self._angles, self._known, scan.is_cone)
        if self._name == "auto":
            weighting.automatically(self.families())
        else:
            weighting.by_name(self._name, blocks.map_arrays(xp.float64, self._field))
        general = weighting.shares.general
        padding = max(extension(self._columns) * extrapolate, general.widening if general else 0)
        margin, kept = self._margin(weighting.fading)
        vectors, shadow = self._vectors, Shadow()
        if antialias:
            shadow = _shadow_of_scanner(self._still) if self._has_scanner else self._shadow()
            if scan.is_cone and shadow.width is not None and "volume_offset" in scan.tensors:
                width = stack(xp, [shadow.width[..., 0], self._nearness(scan)[..., 0]])
                shadow = shadow._replace(width=width)
        if self._shear is not None and not scan.is_curved:
            vectors = sheared_vectors(xp, vectors, blocks.map_arrays(xp.float64, self._shear))

        sets = [Views(vectors, Weights(rays, weighting.shares), self._shear, shadow, kept)]
        if weighting.virtual:
            virtual, shares = weighting.virtual
            turned = virtual.vectors(xp, vectors, self.orbit, scan.is_cone)
            rays, shear = virtual.of(xp, (rays, self._shear))
            sets.append(Views(turned, Weights(rays, shares), shear, shadow, kept, virtual.source))
        sets = [self._finished(each, self._columns + 2 * padding) for each in sets]
        arc = None if rays.arc is None else self._still.xp.mean(self._rays.arc, axis=1)
        lags = self._columns + margin * (self._may_fade or self._name == "displaced")
        options = margin, padding, extrapolate, arc, lags, weighting.is_irregular
        return Plan(self._swapped, scan.settings, sets, *options)

    def _finished(self, some: Views, columns: int) -> Views:
        if self.scan.is_constant:
            weights = some.weights.tabulated((self._rows, columns), *some.vectors.shape[:2])
            some = some._replace(weights=weights)
        if some.shadow.edges is not None:
            direction = unit(self.scan.xp, views.split(some.vectors)[2])
            some = some._replace(shadow=some.shadow._replace(direction=direction))
        return some._replace(vectors=self.scan.op_vectors(some.vectors))

    def _shadow(self) -> Shadow:
        still, xp = self._still, self._still.xp
        # Parameters that move or turn the detector as a whole leave the pixels' size as it is.
        moving = dict.fromkeys(still.tensors.keys() & {"detector_offset", "detector_roll"}, 0.0)
        if still.is_regular and moving and still.tensors.keys() == moving.keys():
            return Planner(still.replace(angles=[0.0], **moving), "uniform")._shadow()
        orbit, voxel = self.orbit, still.voxel_size()
        nearness = self._nearness(still) if still.is_cone else 0.0
        shadow = find_shadow(xp, voxel, orbit.axis, *self.detector.pixel_size(), nearness)
        if xp.known(orbit.axis) is None and "volume_spacing" not in still.tensors:
            in_plane = np.atleast_1d(still.parameters["volume_spacing"])[..., -2:]
            if not np.ptp(in_plane, axis=-1).any():  # A graph takes the axis to lie along z.
                shadow = shadow._replace(edges=None)
        return shadow._replace(height=None) if self._rows == 1 else shadow

    def _nearness(self, scan: Scan) -> Array:
        """Return the distance from the axis that the volume reaches, over the source's."""
        xp, orbit = scan.xp, blocks.map_arrays(scan.xp.float64, self.orbit)
        extent = scan.voxel_size() * xp.float64(scan.settings.volume_shape[::-1])
        half = dot(xp, extent**2, 1.0 - orbit.axis**2) / 8
        apart = without(xp, scan.volume_centre() - orbit.centre, orbit.axis)
        reach = 0.9 * xp.sqrt(half) + xp.sqrt(dot(xp, apart, apart) + 1e-12 * half)
        return xp.mean(reach / orbit.radius, axis=1, keepdims=True)

    def _margin(self, fading: Array) -> tuple[int, Array]:
        """Return the columns that keep the filter's tails beyond a short edge, and their mask."""
        if fading is None:
            return 0, None
        xp, field, columns = self._still.xp, self._field, self._columns
        surplus = abs(xp.mean(field.surplus, axis=1, keepdims=True))
        if self._name == "auto":
            surplus = xp.max(abs(field.surplus), axis=1, keepdims=True)
        needed = xp.ceil(surplus + xp.max(field.lean, axis=1, keepdims=True) - TIE)
        known = xp.known(needed)
        margin = columns if known is None else min(int(known.max(initial=0)), columns)
        xp = self.scan.xp
        beyond = xp.float64(abs(centred(columns + 2 * margin)) - columns / 2)
        kept = fading * xp.float64(beyond < xp.float64(needed))
        kept = xp.maximum(kept, xp.float64(beyond < 0))
        return margin, None if self.scan.is_constant and np.all(kept == 1) else kept[:, None]
