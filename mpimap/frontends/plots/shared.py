"""The axes that the densities of a corner plot share."""

from dataclasses import replace

import numpy as np

from mpimap.errors import InputError
from mpimap.frontends.axis import Axis, Profile, checked
from mpimap.frontends.plots.layer import Layer
from mpimap.frontends.profiles import Labelled
from mpimap.io.readers.labels import Coder, Levels
from mpimap.io.source import Bounds

_MOST_LEVELS = {1: 30, 2: 14, 3: 12}  # whose labels fit along a panel, by the number of columns


def _profiles(layers: list[Layer], name: str) -> list[Profile]:
    return [layer.profiles[name] for layer in layers if name in layer.profiles]


def shared_axis(
    layers: list[Layer], name: str, sides: Bounds | None, log: bool, core: float | None
) -> Axis:
    """It holds each density's own axis, or is one period. A picture has both of its edges."""
    profiles = _profiles(layers, name)
    profiles = [profile for profile in profiles if profile.periodic][:1] or profiles
    own = [profile.axis(sides, log, core) for profile in profiles]
    low, high = min(axis.low for axis in own), max(axis.high for axis in own)
    shared = Axis(name, low, high, False, log, whole=all(axis.whole for axis in own))
    if any(axis.levels for axis in own):
        levels = _commonest(shared, profiles, _MOST_LEVELS[min(len(layers[0].profiles), 3)])
        shared, high = replace(shared, levels=levels), 0
    for profile in profiles:  # with room for the marks of each point
        points, margins = profile.points(shared), 0.6 * profile.room(shared)
        low, high = (points - margins).min(initial=low), (points + margins).max(initial=high)
    return checked(replace(shared, low=float(low), high=float(high)))


def _all_levels(profiles: list[Profile]) -> Levels:
    levels: Levels = ()
    for profile in profiles:
        if not isinstance(profile, Labelled):
            raise InputError(f"column {profile.name!r} is a category in only some of the densities")
        place = Coder(levels).place
        levels += tuple(level for level in profile.levels if place(level) == len(levels))
    return levels


def level_count(layers: list[Layer], name: str) -> int:
    return len(_all_levels(_profiles(layers, name)))


def _commonest(axis: Axis, profiles: list[Profile], count: int) -> Levels:
    axis = replace(axis, levels=(levels := _all_levels(profiles)))
    shares = np.sum([own.shares(axis) for own in profiles if isinstance(own, Labelled)], 0)
    return tuple(levels[k] for k in np.sort(np.argsort(-shares, kind="stable")[:count]))
