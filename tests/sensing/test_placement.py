from functools import cache
from itertools import combinations

import numpy as np
import pytest
from sensing.scans import gain, study_of

from modescope.core import ModescopeError, Placer, Region, Sensor, random_groups

LIKE = Sensor("heat", (0, 0), noise=0.5)


@cache
def placer(kind="line"):
    return Placer(study_of(kind), LIKE)


@pytest.mark.parametrize(
    ("kind", "field", "share"), [("line", "p", 0.6), ("own lengths", "heat", 0.85)]
)
def test_placed_sensors_beat_random_ones_on_unseen_runs(kind, field, share):
    study = study_of(kind)
    randoms = [
        gain(study, study.fit_live(g), field=field) for g in random_groups(study, 9, 2, LIKE)
    ]
    found = placer(kind).place(2)
    assert gain(study, study.fit_live(found.sensors), field=field) < share * np.median(randoms)


def test_the_heat_map_is_hot_where_the_front_arrives_first():
    x = study_of("line").dataset.mesh.centres[:, 0]
    heat = placer().help_map([Sensor("heat", (1.9, 0.3), noise=0.5)])
    assert x[heat.argmax()] < 0.3
    assert heat[x < 0.3].mean() > 0.5 and heat[x > 1.8].mean() < 0.15


def test_more_sensors_lower_the_error():
    curve = placer("turbulent").error_curve(4)
    assert [len(each.sensors) for each in curve] == [1, 2, 3, 4]
    assert curve[-1].errors["heat"] < 0.7 * curve[0].errors["heat"]


def test_zones_walls_spacing_and_pins_are_kept():
    triangle = [(1.5, 0.2), (1.2, 0.41), (1.8, 0.41)]
    region = Region([((1.0, 0.21), (0.5, 0))], [triangle], walls_only=True, spacing=0.25)
    chooser, pin = Placer(study_of("line"), LIKE, region), Sensor("p", (0.1, 0.2))
    sensors = chooser.place(4, [pin]).sensors
    assert len(sensors) == 4 and sensors[0] == pin
    for x, y in (sensor.position for sensor in sensors[1:]):
        in_box = 0.5 <= x <= 1 and y <= 0.21 and (y < 0.02 or 0.55 < x < 0.85)
        assert in_box or (1.2 < x < 1.8 and y > 0.38)
    assert all(
        np.hypot(*np.subtract(a.position, b.position)) >= 0.25 for a, b in combinations(sensors, 2)
    )
    assert 0 < np.isfinite(chooser.help_map([pin])).sum() < 40
    with pytest.raises(ModescopeError, match="No room"):
        chooser.place(12)


@pytest.mark.parametrize("kind", ["line", "3-D", "points"])
def test_walls_exclude_the_inlet_and_the_interior(kind):
    space = study_of(kind).space
    sites = space.mesh.sites(space.fields["heat"].location)
    walls = sites[Region(walls_only=True).allowed(space, "heat")]
    middle = (np.abs(walls[:, 1] - 0.2) < 0.1) & (np.abs(walls[:, 0] - 0.7) > 0.2)
    if kind == "3-D":
        middle &= np.abs(walls[:, 2] - 0.15) < 0.01
    assert len(walls) >= 80 and not middle.any()


def test_an_empty_region_and_too_many_pins_are_refused():
    with pytest.raises(ModescopeError, match="No cell"):
        Placer(study_of("line"), LIKE, Region([((0.65, 0.05), (0.75, 0.15))]))
    with pytest.raises(ModescopeError, match="2 pinned"):
        placer().place(1, [Sensor("heat", (1, 0.1)), Sensor("heat", (1, 0.3))])
