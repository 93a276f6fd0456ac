"""Turns a square to fit a shape, so that it shows the same ground whatever the CRS of raster or shape."""

import math

import numpy as np
import shapely
from affine import Affine
from shapely.affinity import affine_transform
from shapely.geometry.base import BaseGeometry

from .geometry import Floats

_AS_SMALL = 1.005  # a circle fits equally at many angles, and rounding must not choose among them
_MOST_ANGLES = 128
_UPRIGHT = 1e-4  # radians: a hundredth of a pixel at the chip's corner


def turned_square(
    shape: BaseGeometry, scales: Floats, north: float, least_side_m: float
) -> tuple[Affine, float] | None:
    """A map from the chip's unit square to the plane, and its side in metres. None if it is upright.

    Of the squares along an edge of the shape's hull, it is the smallest, and then the nearest to north up.
    `scales` are ground metres a map unit, and `north` is true north in radians anticlockwise from y.
    """
    points = shapely.get_coordinates(shape.convex_hull) * scales
    angles = _angles(np.diff(points, axis=0), north)
    turned = np.exp(-1j * angles)[:, None] * (points @ (1, 1j))
    low, high = (extreme(turned.real, 1) + 1j * extreme(turned.imag, 1) for extreme in (np.min, np.max))
    sides = np.maximum((high - low).real, (high - low).imag).clip(least_side_m)
    best = np.argmax(sides <= sides.min() * _AS_SMALL)
    if abs(angles[best]) < _UPRIGHT:
        return None
    side, middle = float(sides[best]), (low[best] + high[best]) / 2
    on_ground = Affine.translation(middle.real - side / 2, middle.imag + side / 2) @ Affine.scale(side, -side)
    return Affine.scale(*1 / scales) @ Affine.rotation(math.degrees(angles[best])) @ on_ground, side


def outline_of(square: Affine) -> BaseGeometry:
    return affine_transform(shapely.box(0, 0, 1, 1), square.to_shapely())


def _angles(edges: Floats, north: float) -> Floats:
    """Those of the edges, the nearest to north first, and then north's own."""
    along = np.arctan2(edges[:, 1], edges[:, 0])
    along = along[np.argsort(np.abs(_least_turn(along - north)), kind="stable")]
    return _least_turn(np.append(along[:: 1 + len(along) // _MOST_ANGLES], north))


def _least_turn(angles: Floats) -> Floats:
    """A square turned by a right angle covers the same ground."""
    return (angles + math.pi / 4) % (math.pi / 2) - math.pi / 4
