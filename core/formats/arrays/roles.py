"""What each array is: a coordinate, the mesh, a parameter, or a field with named axes.

A role is text. It is one of `SINGLE_ROLES`, or lists a field's axes, such as "time,y,x". An axis
"vx+vy+p" holds several fields one after another, and "vx/vy/p" holds them interleaved.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

from modescope.core.errors import ModescopeError
from modescope.core.formats.arrays.store import Stored

AXES = ("run", "time", "plane", "z", "y", "x", "i", "j", "site", "component")
_NAMES = {
    "time": r"t|times?|t_array|timesteps?",
    "x": r"xs?|xx|r|rr|[xr]_?(c|coords?|grid|centres|centers|edges)",
    "y": r"ys?|yy|y_?(c|coords?|grid|centres|centers|edges)",
    "z": r"zs?|zz|z_?(c|coords?|grid|centres|centers|edges)",
    "phi": r"phi|angles?",
    "points": r"points|pts|coords?|coordinates|nodes|vertices|xy|xyz",
    "cells": r"cells|tri|triangles|triang|quads|faces|elements|connectivity|tetra\w*",
    "parameter": r"(params?|parameters?|mu)(_.*)?",
    "psi_n": r"psi_?n",
}
SINGLE_ROLES = (*_NAMES, "ignore")
_SYNONYMS = {"t": "time", "r": "x", "cell": "site", "point": "site", "parameters": "parameter"}


@dataclass(frozen=True)
class Role:
    """`doubt` says why the guess in `text` needs confirming, if it does."""

    shape: tuple[int, ...]
    text: str
    doubt: str = ""
    alternatives: tuple[str, ...] = ()

    @property
    def kind(self) -> str:
        """One of `SINGLE_ROLES`, or "field"."""
        word = self.text.partition(":")[0]
        return word if word in SINGLE_ROLES else "field"

    @property
    def axes(self) -> list[str]:
        return ["site" if re.search("[+/]", axis) else axis for axis in self.text.split(",")]

    @property
    def stacked(self) -> list[str]:
        """The names of the fields along the site axis, if there are several."""
        return re.findall(r"[^,+/]+(?=[+/])|(?<=[+/])[^,+/]+", self.text)


def assign_roles(
    arrays: Mapping[str, Stored], given: Mapping[str, str], sites: tuple[int, ...] = ()
) -> dict[str, Role]:
    """The roles `given`, and for other arrays the one that their name and shape suggest.

    `sites` are the counts of cells and points, where a mesh is known already.
    """
    roles = {name: _parse(name, text, arrays) for name, text in given.items()}
    for name, stored in arrays.items():
        for kind, pattern in _NAMES.items():
            ranks = {"time": (0, 1), "phi": (1,), "points": (2,), "cells": (2,)}.get(kind, (1, 2))
            taken = kind != "parameter" and any(role.kind == kind for role in roles.values())
            if re.fullmatch(pattern, name.lower()) and len(stored.shape) in ranks and not taken:
                roles.setdefault(name, Role(stored.shape, kind))
    kinds = {role.kind: name for name, role in roles.items()}
    if "z" in kinds and "y" not in kinds and kinds["z"] not in given:  # (R, Z)
        roles[kinds["z"]] = Role(roles[kinds["z"]].shape, "y")
    if "phi" in kinds and kinds["phi"] not in given:  # or is it the potential?
        size = roles[kinds["phi"]].shape[0]
        if not any(size in a.shape and len(a.shape) > 1 for a in arrays.values()) or any(
            size in role.shape for role in roles.values() if role.kind in ("points", "cells")
        ):
            del roles[kinds["phi"]]
    layouts = _spatial_layouts(roles, sites)
    spatial = {size for layout in layouts for sizes in layout.values() for size in sizes}
    known = {role.shape[0] for role in roles.values() if role.kind == "time" and role.shape}
    lengths = {size for a in arrays.values() if len(a.shape) > 1 for size in a.shape}
    for name, stored in arrays.items():
        if layouts and len(stored.shape) == 1 and stored.shape[0] in lengths - spatial - known:
            roles.setdefault(name, Role(stored.shape, "parameter"))
    return {
        name: roles.get(name) or _guess_axes(name, stored.shape, layouts, _outer_sizes(roles))
        for name, stored in arrays.items()
    }


def guess_field_axes(
    arrays: Mapping[str, Stored],
    given: Mapping[str, str],
    sites: tuple[int, ...],
    planes: int | None,
) -> dict[str, str]:
    """The axes of the arrays without a `given` role, all of which are known to be fields."""
    roles = {name: _parse(name, text, arrays) for name, text in given.items()}
    outer = {**_outer_sizes(roles), **({"plane": (planes,)} if planes else {})}
    guessed = {}
    for name in arrays.keys() - roles.keys():
        role = _guess_axes(name, arrays[name].shape, _spatial_layouts(roles, sites), outer)
        if role.doubt or role.kind != "field" or role.stacked:
            raise ModescopeError(
                f"The axes of {name} {role.shape} are unclear, as "
                f"{role.doubt or 'their lengths fit neither the mesh nor the times'}. Check its "
                f"shape, or name them, as in axes={role.text if role.doubt else 'run,time,site'!r}."
            )
        guessed[name] = role.text
    return guessed


def _outer_sizes(roles: Mapping[str, Role]) -> dict[str, tuple[int, ...]]:
    """The known lengths of the axes that do not span the plane."""
    axes = {"time": "time", "parameter": "run", "phi": "plane"}
    return {axes[role.kind]: role.shape[:1] for role in roles.values() if role.kind in axes}


def _parse(name: str, text: str, arrays: Mapping[str, Stored]) -> Role:
    if name not in arrays:
        raise ModescopeError(f"There is no array {name!r}. Choose from {', '.join(arrays)}.")
    head, colon, names = re.sub(r"\s*([+/:])\s*", r"\1", text).partition(":")
    words = [
        word if re.search("[+/]", word) else _SYNONYMS.get(word.lower(), word.lower())
        for word in re.findall(r"[^,;\s]+", head)
    ]
    shape, full_shape = arrays[name].shape, arrays[name].full_shape
    if len(words) == len(full_shape) > 1:
        words = [word for word, size in zip(words, full_shape, strict=True) if size != 1]
    role = Role(shape, ",".join(words) + colon + names)
    axes = role.axes
    if role.kind == "field" and not (len(axes) == len(set(axes) & set(AXES)) == len(shape)):
        raise ModescopeError(
            f"{name}={text} does not fit the shape {shape}. Name each axis once, from "
            f"{', '.join(AXES)}; or give the array one role of {', '.join(SINGLE_ROLES)}."
        )
    return role


def _spatial_layouts(
    roles: Mapping[str, Role], sites: tuple[int, ...]
) -> list[dict[str, tuple[int, ...]]]:
    """The ways in which a field could span space: axis -> its possible lengths."""
    shapes = {role.kind: role.shape for role in roles.values()}
    lines = {axis: shapes[axis] for axis in "xyz" if axis in shapes}
    if sites:
        return [{"site": sites}]
    if "points" in shapes or ("cells" in shapes and lines):
        arrays = [shapes.get("points") or lines.get("x", ()), shapes.get("cells", ())]
        return [{"site": tuple(max(shape) for shape in arrays if shape)}]
    if len(lines.get("x", ())) == 2:
        return [{"i": lines["x"][:1], "j": lines["x"][1:]}]
    # Coordinates may be those of the cells' edges, which are one more.
    box: dict[str, tuple[int, ...]] = {
        axis: (shape[0], shape[0] - 1) for axis, shape in lines.items() if shape
    }
    scattered = len(box) > 1 and len(set(box.values())) == 1
    return [box] * bool(box) + [{"site": shapes.get("x", ())}] * scattered


def _guess_axes(
    name: str,
    shape: tuple[int, ...],
    layouts: list[dict[str, tuple[int, ...]]],
    outer: Mapping[str, tuple[int, ...]],
) -> Role:
    if not layouts:
        usual = {2: "time,x", 3: "time,y,x", 4: "run,time,y,x"}.get(len(shape))
        return Role(shape, usual or "ignore", "no coordinates come with it" if usual else "")
    stem = name if len(name) <= 16 else name.partition("_")[0]
    for layout in layouts if 0 < len(shape) <= 7 else ():
        # Each way to read an axis costs something: nothing if a known length confirms it.
        choices = []
        for size in shape:
            costs = {axis: 0 for axis, sizes in {**outer, **layout}.items() if size in sizes}
            costs.update({a: 1 for a in "xyz" if a in costs and size != layout[a][0]})
            costs.update({"component": 2} if size in (2, 3) else {})
            costs.update({} if "time" in outer else {"time": 2 + (size in (2, 3))})
            costs.update({} if "run" in outer or "time" not in outer else {"run": 3})
            for count in layout.get("site", ())[::-1]:
                if size % count == 0 and 1 < size // count <= 12 and "site" not in costs:
                    costs["+".join(f"{stem}_{k + 1}" for k in range(size // count))] = 2
            choices.append(costs)
        readings = []
        for words in product(*choices):
            role = Role(shape, ",".join(words))
            axes = role.axes
            ordered = "i" not in layout or "i,j" in role.text
            if len(set(axes)) == len(axes) and set(layout) <= set(axes) and ordered:
                cost = sum(costs[word] for costs, word in zip(choices, words, strict=True))
                readings.append((cost, [AXES.index(axis) for axis in axes], role.text))
        best = [text for cost, _, text in sorted(readings) if cost == min(readings)[0]]
        if best and best[0] not in SINGLE_ROLES:
            doubt = f"it could as well be {best[1]}" if best[1:] else ""
            return Role(shape, best[0], doubt, tuple(best[1:]))
    return Role(shape, "ignore")
