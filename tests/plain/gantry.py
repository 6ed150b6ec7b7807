"""The gantry arena by school geometry. A layout is a dict of what `reset(options=...)` takes."""

import math

import numpy as np

WALL, ABOVE, SHAPE = range(3)


def distance(layout, reach):
    return max(math.hypot(layout["x"] - layout["triangle_x"], layout["y"] - 100) - reach, 0)


def touches_a_wall(layout):
    return min(layout["x"], 150 - layout["x"], layout["y"], 100 - layout["y"]) <= 5


def move(layout, wheels, action, top_speed):
    """The layout and the wheels' speeds after a step with no noise."""
    left, right = wheels + (np.clip(action, -1, 1) * top_speed - wheels) / 2
    heading = layout["heading"] + (right - left) / 20 * 0.1
    x = layout["x"] + (left + right) / 2 * 0.1 * math.cos(heading)
    y = layout["y"] + (left + right) / 2 * 0.1 * math.sin(heading)
    return layout | {"x": x, "y": y, "heading": heading}, np.array([left, right])


def seen(layout, camera_height, row, column):
    """What the ray through the middle of a pixel meets first."""
    focus = 20 / math.tan(math.radians(39 / 2))
    bearing = layout["heading"] - math.atan((column - 19.5) / focus)
    dx, dy = math.cos(bearing), math.sin(bearing)
    to_side = ((150 if dx > 0 else 0) - layout["x"]) / dx
    to_end = ((100 if dy > 0 else 0) - layout["y"]) / dy
    far = min(to_side, to_end)
    x = layout["x"] + far * dx
    z = camera_height + far * (19.5 - row) / math.hypot(focus, column - 19.5)
    if z > 25:
        return ABOVE
    if z > 0 and dy > 0 and to_end < to_side:
        for shape, taper in (("triangle", 1), ("rectangle", 0)):
            height, width = layout[f"{shape}_height"], layout[f"{shape}_width"]
            if z < height and abs(x - layout[f"{shape}_x"]) < width / 2 * (1 - taper * z / height):
                return SHAPE
    return WALL


def view(env):
    where = layout_of(env), float(env.unwrapped.params["camera_height"])
    return np.array([[seen(*where, row, column) for column in range(40)] for row in range(40)])


def layout_of(env):
    state = env.unwrapped.state
    sizes = [f"{s}_{k}" for s in ("triangle", "rectangle") for k in ("x", "width", "height")]
    layout = {name: float(state[name]) for name in ("x", "y", *sizes)}
    return layout | {"heading": 2 * math.pi * float(state["heading"])}
