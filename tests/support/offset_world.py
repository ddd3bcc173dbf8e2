"""A world file whose center is far from its origin."""

import numpy as np

CENTER = np.array([10, -5])
# The x, y and z of each box's center, from CENTER, and its size.
_BOXES = {
    "north": (0, 2, 0.5, 6, 0.1, 1),
    "south": (0, -2, 0.5, 6, 0.1, 1),
    "east": (3, 0, 0.5, 0.1, 4, 1),
    "west": (-3, 0, 0.5, 0.1, 4, 1),
    "closet_wall": (2, 0, 0.5, 0.1, 4, 1),
    "solid": (-2.5, -1.5, 0.5, 0.9, 0.9, 1),
    "glass": (0, 0, 0.5, 2.4, 0.04, 1),  # It has no visual, so a camera policy drives into it.
}


def write_offset_world(output_directory):
    """Write a room with a closed closet, a solid box and a glass wall, and return its path."""
    models = []
    for name, (x, y, z, *size) in _BOXES.items():
        geometry = "<geometry><box><size>{} {} {}</size></box></geometry>".format(*size)
        material = "<material><ambient>.8 .8 .7 1</ambient><diffuse>.8 .8 .7 1</diffuse></material>"
        visual = "" if name == "glass" else f'<visual name="v">{geometry}{material}</visual>'
        models.append(
            f'<model name="{name}"><static>true</static>'
            f"<pose>{CENTER[0] + x} {CENTER[1] + y} {z} 0 0 0</pose>"
            f'<link name="l"><collision name="c">{geometry}</collision>{visual}</link></model>'
        )
    path = output_directory / "<my> room's.sdf"
    path.write_text(f'<sdf version="1.9"><world name="w">{"".join(models)}</world></sdf>')
    return path
