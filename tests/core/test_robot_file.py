from pathlib import Path

import pytest

from rover_dqn.config.run_config import find_run_robot
from rover_dqn.core.robot_file import RobotFile
from rover_dqn.errors import SettingsError

HEADER = '<?xml version="1.0"?>\n<robot name="r" xmlns:xacro="http://www.ros.org/wiki/xacro">'


def write_package(directory, name, content):
    """Write a package whose robot.xacro has `content`, and return that file's path."""
    directory.mkdir(parents=True)
    (directory / "package.xml").write_text(f"<package><name>{name}</name></package>")
    (directory / "robot.xacro").write_text(f"{HEADER}{content}</robot>")
    return directory / "robot.xacro"


@pytest.fixture
def robot_path(tmp_path):
    content = """<xacro:arg name="offset" default="0 0 0"/><origin xyz="$(arg offset)"/>
      <xacro:include filename="$(find parts)/robot.xacro"/>"""
    return write_package(tmp_path / "my workspace/src/repository/description", "robot", content)


def test_find_prefers_a_sourced_workspace_to_a_checkout(robot_path, tmp_path, monkeypatch):
    write_package(tmp_path / "my workspace/src/parts-main", "parts", '<link name="source"/>')
    assert '<link name="source"/>' in RobotFile(robot_path).text
    write_package(tmp_path / "install/share/parts", "parts", '<link name="installed"/>')
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path / "install"))
    assert '<link name="installed"/>' in RobotFile(robot_path).text


def test_arguments_follow_the_file_and_unknown_ones_are_rejected(robot_path, tmp_path):
    write_package(robot_path.parents[1] / "parts", "parts", "")
    assert 'xyz="1 2 3"' in RobotFile(Path(f"{robot_path} offset:=1 2 3")).text
    with pytest.raises(SettingsError, match=r"no xacro argument 'ofset'.*are offset"):
        RobotFile(Path(f"{robot_path} ofset:=1"))
    (tmp_path / "policy.onnx").touch()
    (tmp_path / "config.yaml").write_text(f"rover: {{robot: '{robot_path} offset:=1 2 3'}}")
    assert find_run_robot(tmp_path) == Path(f"{robot_path} offset:=1 2 3")


def test_missing_package_is_an_error_only_if_its_file_is_read(robot_path):
    with pytest.raises(SettingsError, match="needs the package parts"):
        RobotFile(robot_path)
    robot_path.write_text(f"{HEADER}<parameters>$(find parts)/control.yaml</parameters></robot>")
    assert "parts is missing" in RobotFile(robot_path).warnings[0]


def test_expansion_error_names_xacro_and_the_included_file(robot_path):
    write_package(robot_path.parents[1] / "parts", "parts", '<link name="${undefined}"/>')
    with pytest.raises(SettingsError, match=r"xacro cannot.*parts/robot.xacro.*'undefined'"):
        RobotFile(robot_path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encoding_does_not_change_the_expansion(encoding, tmp_path):
    text = f'{HEADER}<!-- 15° --><link name="${{1 + 1}}"/></robot>'
    (tmp_path / "robot.urdf").write_text(text, encoding, newline="\r\n")
    assert '<link name="2"/>' in RobotFile(tmp_path / "robot.urdf").text
