"""The colcon build, and the `ros2` commands on top of it."""

import ast
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from xml.etree import ElementTree
from zipfile import ZipFile

import pytest

from rover_dqn.training import checkpoint
from tests.support.paths import ROOT
from tests.support.processes import have_processes_exited, start_process, wait_until

needs_ros2 = pytest.mark.skipif(
    subprocess.run("ros2 launch --help", shell=True, capture_output=True).returncode != 0,
    reason="the ros2 command is not installed",
)


def copy_checkout(destination):
    skipped = (".*", "runs", "build", "install", "log", "*.egg-info", "__pycache__")
    return shutil.copytree(ROOT, destination, True, shutil.ignore_patterns(*skipped))


@pytest.fixture(scope="module")
def make_workspace_command(tmp_path_factory):
    """A function that makes a command line that runs in a freshly built workspace."""
    pytest.importorskip("colcon_ros")
    workspace = tmp_path_factory.mktemp("workspace")
    copy_checkout(workspace / "src/rover_dqn")
    subprocess.run([sys.executable, "-m", "colcon", "build"], cwd=workspace, check=True)
    shutil.rmtree(workspace / "src")
    setup = workspace / "install/setup.bash"
    return lambda *arguments: ["bash", "-c", '. "$0" && exec "$@"', setup, *map(str, arguments)]


def run_command(command, **options):
    result = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    return result.returncode, result.stdout


def test_colcon_workspace_has_every_resource(make_workspace_command, tmp_path):
    program = """
import gymnasium, rover_dqn
from importlib.util import find_spec
from pathlib import Path
from ament_index_python import get_package_prefix
prefix = Path(get_package_prefix("rover_dqn"))
assert Path(rover_dqn.__file__).is_relative_to(prefix)
for file in ["lib/rover_dqn/deploy", "share/rover_dqn/launch/train.launch.py"]:
    assert (prefix / file).exists()
assert Path(rover_dqn.__file__).with_name("training").joinpath("report.html").exists()
assert Path(rover_dqn.__file__).with_name("unity_envs").joinpath("banana.yaml").exists()
assert Path(rover_dqn.__file__).with_name("policy").joinpath("shipped.onnx").exists()
gymnasium.make("rover_dqn/Rover-v0", arenas=1).reset()
"""
    assert run_command(make_workspace_command(sys.executable, "-c", program), cwd=tmp_path) == (
        0,
        "",
    )


def test_wheel_holds_every_file_of_the_package(tmp_path):
    source = copy_checkout(tmp_path / "source")
    files = {
        os.path.relpath(f"{directory}/{name}", source)
        for directory, _, names in os.walk(source / "rover_dqn", followlinks=True)
        for name in names
        if not name.endswith(".md")
    }
    build = ["pip", "wheel", "--no-deps", "--no-build-isolation", "--no-index", source]
    subprocess.run([sys.executable, "-m", *build], cwd=tmp_path, check=True)
    with ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert not files - set(wheel.namelist())


@pytest.mark.parametrize("path", sorted(ROOT.glob("launch/*.py")), ids=lambda path: path.name)
def test_launch_file_needs_no_dependency_of_the_package(path):
    nodes = list(ast.walk(ast.parse(path.read_text())))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [
        alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names
    ]
    packages = {module.partition(".")[0] for module in modules}
    assert packages <= {*sys.stdlib_module_names, "launch", "launch_ros"}
    if path.name.endswith(".launch.py"):  # -I and -S leave only the standard library.
        program = "import runpy, sys; runpy.run_path(sys.argv[1])['generate_launch_description']"
        subprocess.run([sys.executable, "-I", "-S", "-c", program, path], check=True)


def test_installed_executable_describes_a_job_to_the_launch_files(make_workspace_command, tmp_path):
    def describe_job(*arguments):
        script = 'exec "$COLCON_PREFIX_PATH/rover_dqn/lib/rover_dqn/describe_job" "$@"'
        command = make_workspace_command("bash", "-c", script, "bash", *arguments)
        return subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    assert {"params_file", "learner.gamma"} <= json.loads(describe_job("train").stdout).keys()
    job = json.loads(describe_job("drive", '{"headless": "true", "namespace": "demo"}').stdout)
    assert list(job["nodes"]) == ["sim_node", "deploy"] and "__ns:=/demo" in job["nodes"]["deploy"]
    assert job["environment"]["ROVER_DQN_PARENT"] == str(os.getpid())
    settings = {"start_enabled": "False", "odom_topic": "odometry/filtered", "use_rviz": "true"}
    nodes = json.loads(describe_job("deploy", json.dumps(settings)).stdout)["nodes"]
    assert nodes["deploy"] == ["--no-start-enabled", "--ros-args", "-r", "odom:=odometry/filtered"]
    assert "rviz2" in nodes
    rejected = describe_job("train", '{"minuts": "1"}')
    assert rejected.returncode and "Did you mean 'minutes'" in rejected.stderr


def test_manifest_lists_every_imported_ros_package_and_python_dependency():
    keys = {element.text for element in ElementTree.parse(ROOT / "package.xml").iter("exec_depend")}
    source = "".join(path.read_text() for path in ROOT.glob("rover_dqn/nodes/*.py"))
    assert set(re.findall(r"^from (\w+_(?:msgs|srvs|interfaces))\b", source, re.M)) <= keys
    assert {"ros2launch", "gz_sim_vendor", "gz_transport_vendor", "sdformat_vendor"} <= keys
    rosdep_names = {"opencv-python-headless": "opencv", "pyyaml": "yaml", "pillow": "pil"}
    rosdep_names |= {"pycollada": "collada", "torch": "pytorch"}
    requirements = re.findall(r'^ +"([\w-]+)(?:>=[\d.]+)?",', (ROOT / "setup.py").read_text(), re.M)
    assert len(requirements) > 15
    names_without_key = {"fast-simplification", "mapbox-earcut", "mlagents-envs", "onnx"}
    names_without_key.add("safetensors")
    for name in set(requirements) - names_without_key:
        key = f"python3-{rosdep_names.get(name, name)}"
        assert keys & {name, key, f"{key}-pip"}, name


INCLUDING_LAUNCH_FILE = """
from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.substitutions import PathJoinSubstitution
from launch_ros.substitutions import FindPackageShare

def generate_launch_description():
    path = PathJoinSubstitution([FindPackageShare("rover_dqn"), "launch", "train.launch.py"])
    arguments = {"env": "CartPole-v1", "steps": "64"}
    return LaunchDescription([
        DeclareLaunchArgument("use_rviz"),
        IncludeLaunchDescription(path, launch_arguments=arguments.items()),
    ])
"""
TRAIN = ["ros2", "launch", "rover_dqn", "train.launch.py", "num_envs:=4", "validation.episodes:=1"]


@needs_ros2
def test_launch_ends_with_the_trainer(make_workspace_command, tmp_path):
    (tmp_path / "params.yaml").write_text("/**:\n  ros__parameters:\n    steps: 40\n")
    code, output = run_command(
        make_workspace_command(*TRAIN, "params_file:=params.yaml", "out:=run"), cwd=tmp_path
    )
    assert code == 0 and (tmp_path / "run/policy.onnx").exists(), output


@needs_ros2
def test_launch_trains_the_banana_world_from_pixels(make_workspace_command, tmp_path):
    code, output = run_command(
        make_workspace_command(*TRAIN, "env:=visual-banana", "steps:=2000"), cwd=tmp_path
    )
    assert code == 0 and "built-in banana" in output and list(tmp_path.glob("runs/*/scores.png"))


@needs_ros2
@pytest.mark.parametrize(
    ("argument", "message"),
    [("minuts:=1", "Did you mean 'minutes'"), ("env:=Pendulum-v1", "Discrete actions")],
)
def test_failed_launch_reports_its_cause_and_status(
    argument, message, make_workspace_command, tmp_path
):
    code, output = run_command(make_workspace_command(*TRAIN, argument), cwd=tmp_path)
    assert code != 0 and message in output


@needs_ros2
def test_ctrl_c_under_launch_saves_the_replay(make_workspace_command, tmp_path):
    with start_process(
        make_workspace_command(*TRAIN, "out:=run"), tmp_path / "log", cwd=tmp_path
    ) as launch:
        wait_until(lambda: "left," in (tmp_path / "log").read_text())
        children = launch.children(recursive=True)
        os.killpg(launch.pid, signal.SIGINT)
        launch.wait(30)
    assert checkpoint.load_state(tmp_path / "run/replay.safetensors")[
        "steps"
    ] > 0 and have_processes_exited(children)


@needs_ros2
def test_drive_launch_moves_the_rover(make_workspace_command, tmp_path):
    arguments = ["headless:=true", "seconds:=15"]
    code, output = run_command(
        make_workspace_command("ros2", "launch", "rover_dqn", "drive.launch.py", *arguments),
        cwd=tmp_path,
    )
    assert code == 0, output
    assert float(re.search(r"Drove ([\d.]+) m in 15 s, contacts: 0", output)[1]) > 3


@needs_ros2
def test_launch_file_runs_when_included_from_another(make_workspace_command, tmp_path):
    (tmp_path / "train.launch.py").write_text(INCLUDING_LAUNCH_FILE)
    command = make_workspace_command(
        "ros2", "launch", tmp_path / "train.launch.py", "use_rviz:=false"
    )
    code, output = run_command(command, cwd=tmp_path)
    assert code == 0 and list(tmp_path.glob("runs/CartPole*/policy.onnx")), output


@needs_ros2
@pytest.mark.parametrize(
    "arguments",
    ["run rover_dqn deploy --ros-args -r __ns:=", "launch rover_dqn deploy.launch.py namespace:="],
)
def test_ros2_starts_the_deploy_node(arguments, make_workspace_command, make_node, tmp_path):
    from tests.support.robot_node import RobotNode

    robot = RobotNode(make_node())
    arguments = (arguments + robot.node.get_namespace()).split()
    with start_process(
        make_workspace_command("ros2", *arguments),
        tmp_path / "log",
        cwd=tmp_path,
    ) as deploy:
        robot.wait_until_driving()
        os.killpg(deploy.pid, signal.SIGINT)
        robot.wait_until_stopped()
        assert deploy.wait(10) == 0
