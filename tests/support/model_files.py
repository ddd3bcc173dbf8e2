"""Builders of small SDF worlds and of a URDF robot."""

from tests.support.paths import ROBOT_CASES

_INERTIAL = """<inertial><mass value="1"/>
  <inertia ixx="0.1" iyy="0.1" izz="0.1" ixy="0" ixz="0" iyz="0"/></inertial>"""
_WHEEL_TEMPLATE = """<link name="{name}">{inertial}<collision><origin rpy="1.5708 0 0"/>
    <geometry><cylinder radius="0.05" length="0.02"/></geometry></collision></link>
  <joint name="{name}_joint" type="continuous"><parent link="base_link"/><child link="{name}"/>
    <origin xyz="0.02 {y} -0.01"/><axis xyz="0 1 0"/></joint>"""
_ROBOT_URDF = f"""<robot name="round">
  <link name="base_link">{_INERTIAL}
    <collision><geometry><cylinder radius="0.2" length="0.06"/></geometry></collision></link>
  <link name="camera_link">{_INERTIAL}</link>
  <joint name="camera_joint" type="fixed"><parent link="base_link"/><child link="camera_link"/>
    <origin xyz="0.15 0 0.25" rpy="0 0.2 0"/></joint>
  {_WHEEL_TEMPLATE.format(name="right_wheel", y=-0.15, inertial=_INERTIAL)}
  {_WHEEL_TEMPLATE.format(name="left_wheel", y=0.15, inertial=_INERTIAL)}
  <gazebo reference="camera_link"><sensor name="camera" type="camera"><camera>
    <horizontal_fov>1.4</horizontal_fov><image><width>1280</width><height>720</height></image>
  </camera></sensor></gazebo>
  <gazebo><plugin name="drive" filename="libgazebo_ros_diff_drive.so"/></gazebo>
</robot>"""


def build_model(name, geometry, position=(0, 0, 0)):
    """Return an SDF model with `geometry` as both its collision and its visual."""
    x, y, z = position
    element = f"<geometry>{geometry}</geometry>"
    return (
        f"<model name='{name}'><pose>{x} {y} {z} 0 0 0</pose>"
        "<static>true</static><link name='link'>"
        f"<collision name='collision'>{element}</collision><visual name='visual'>{element}</visual>"
        "</link></model>"
    )


def build_box_model(name, x, y, z, size):
    return build_model(name, f"<box><size>{size}</size></box>", (x, y, z))


def build_wall_models(half_width):
    """Return four walls, 1 m high, on the sides of a square around the origin."""
    width = 2 * half_width
    return (
        build_box_model("east_wall", half_width, 0, 0.5, f"0.1 {width} 1")
        + build_box_model("west_wall", -half_width, 0, 0.5, f"0.1 {width} 1")
        + build_box_model("north_wall", 0, half_width, 0.5, f"{width} 0.1 1")
        + build_box_model("south_wall", 0, -half_width, 0.5, f"{width} 0.1 1")
    )


def write_world(path, content):
    path.write_text(f"<sdf version='1.6'><world name='test'>{content}</world></sdf>")
    return path


def write_robot(path, old="", new=""):
    """Write a cylindrical differential-drive robot with a camera, replacing `old` with `new`."""
    assert old in _ROBOT_URDF
    path.write_text(_ROBOT_URDF.replace(old, new))
    return path


def write_case(directory, name, *replacements):
    """Copy a robot of ROBOT_CASES to `directory`. `replacements` are old and new texts in turn."""
    text = (ROBOT_CASES / name).read_text()
    for old, new in zip(replacements[::2], replacements[1::2], strict=True):
        assert old in text
        text = text.replace(old, new)
    (directory / name).write_text(text)
    return directory / name
