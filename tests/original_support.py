"""Arguments for the original's six functions, and their values from the formulas alone."""

import numpy as np
from scipy.ndimage import map_coordinates

from .support import Gaussian, circle, matrices_of, small_geometry

KINDS = ("parallel", "fan", "cone")
BLOB = {2: Gaussian((0.6, -0.4), 2.2), 3: Gaussian((0.6, -0.4, 0.3), 2.2)}


def function_name(kind, direction):
    return f"{kind}_{direction}{3 if kind == 'cone' else 2}d"


class Item:
    """One item's scan, with unequal spacings. Variants differ from each other in everything."""

    def __init__(self, kind, variant=0):
        self.kind, self.ndim = kind, 3 if kind == "cone" else 2
        grow, angles = 1 + 0.1 * variant, circle(5, start=10.0 + 17 * variant)
        self.volume_shape = (64, 44, 54)[-self.ndim :]
        self.sinogram_shape = (5, 14, 21) if kind == "cone" else (5, 21)
        spacing = np.array((0.3, 0.45, 0.35)[-self.ndim :]) * grow
        origin = -(np.array(self.volume_shape) - 1) / 2 * spacing + 0.3 * grow
        self.given = {"volume_origin": origin, "volume_spacing": spacing}
        if kind == "cone":
            cone = small_geometry("cone", angles=angles, detector_shape=(14, 21))
            # Each matrix has its own scale and sign, which only the back projection may notice.
            scales = np.array([1.0, -1.0, 0.01, -3.0, 0.2])[:, None, None] * grow
            self.given |= {
                "projection_matrices": matrices_of(cone) * scales,
                "step_size": 0.5 * grow,
                "projection_multiplier": 7.0 * grow,
            }
            return
        self.given |= {"detector_origin": [-8.0 * grow], "detector_spacing": [0.85 * grow]}
        self.rays = np.stack([np.cos(angles), np.sin(angles)], -1)
        if kind == "parallel":
            self.given["ray_vectors"] = self.rays
        else:
            self.given |= {
                "source_2_isocenter_distance": 30.0 * grow,
                "source_2_detector_distance": 45.0 + variant,
                "central_ray_vectors": self.rays,
            }

    @classmethod
    def of_client(cls, kind, geometry):
        """The scan that a geometry object of the client describes."""
        item = cls(kind)
        item.volume_shape = tuple(geometry.volume_shape)
        item.sinogram_shape = tuple(geometry.sinogram_shape)
        item.given = {name: getattr(geometry, name.replace("_2", "")) for name in item.given}
        item.rays = item.given.get("ray_vectors", item.given.get("central_ray_vectors"))
        return item

    def points(self):
        """The voxels' centres as `[..., (x, y) or (x, y, z)]`."""
        cells = np.moveaxis(np.indices(self.volume_shape), 0, -1)
        return (cells * self.given["volume_spacing"] + self.given["volume_origin"])[..., ::-1]

    def blob(self):
        blob = BLOB[self.ndim]
        square = np.sum((self.points() - blob.centre[: self.ndim]) ** 2, -1)
        return np.exp(-square / (2 * blob.sigma**2)).astype(np.float32)

    def blob_integrals(self):
        """The blob's line integrals, and the unit rays."""
        given = self.given
        if self.kind == "cone":
            inverse = np.linalg.inv(given["projection_matrices"][..., :3].astype(float))
            start = -(inverse @ given["projection_matrices"][..., 3:])[:, None, None, :, 0]
            v, u = np.indices(self.sinogram_shape[1:])
            ray = np.einsum("nij,vuj->nvui", inverse, np.stack([u, v, np.ones_like(u)], -1))
        else:
            d = np.pad(self.rays, ((0, 0), (0, 1)))[:, None]
            u = np.arange(self.sinogram_shape[1]) * given["detector_spacing"][0]
            across = np.cross([0, 0, 1], d) * (u + given["detector_origin"][0])[:, None]
            start, ray = across, d + 0 * across
            if self.kind == "fan":
                start = -d * given["source_2_isocenter_distance"]
                ray = d * given["source_2_detector_distance"] + across
        ray = ray / np.linalg.norm(ray, axis=-1, keepdims=True)
        return BLOB[self.ndim].integrals(start, ray), ray

    def blob_projection(self):
        integrals, ray = self.blob_integrals()
        if self.kind == "cone":
            return integrals
        return integrals * np.linalg.norm(
            ray[..., :2] * self.given["volume_spacing"][::-1], axis=-1
        )

    def backprojection(self, sinogram):
        given, points, total = self.given, self.points(), 0.0
        for k, view in enumerate(np.asarray(sinogram, float)):
            if self.kind == "cone":
                matrix = given["projection_matrices"][k]
                u, v, w = np.moveaxis(points @ matrix[:, :3].T + matrix[:, 3], -1, 0)
                where, weight = [v / w, u / w], given["projection_multiplier"] / w**2
            else:
                x, y = self.rays[k]
                along, u, weight = points @ [x, y], points @ [-y, x], np.pi / len(sinogram)
                if self.kind == "fan":
                    sid, sdd = (
                        given[f"source_2_{to}_distance"] for to in ("isocenter", "detector")
                    )
                    weight = weight * sid * sdd / ((along + sid) ** 2 + u**2)
                    u = u * sdd / (along + sid)
                where = [(u - given["detector_origin"][0]) / given["detector_spacing"][0]]
            total = total + weight * map_coordinates(view, where, order=1, mode="grid-constant")
        return total


def stacked(items):
    """The per-item arguments for a batch."""
    return {name: np.array([item.given[name] for item in items]) for name in items[0].given}
