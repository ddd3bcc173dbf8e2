import subprocess
from xml.etree.ElementTree import tostring

from rover_dqn.envs.gazebo import sdf
from rover_dqn.envs.gazebo.backend.launch import build_gazebo_environment
from rover_dqn.utils.processes import ProcessGroup
from tests.support.processes import wait_until

WORLD_PATH = sdf.WORLDS_DIRECTORY / "arena.sdf"


def test_example_world_runs_in_stock_gazebo():
    group, environment = ProcessGroup(), build_gazebo_environment()

    def run_gz_topic(*arguments):
        command = ["gz", "topic", *arguments]
        result = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=60
        )
        return result.stdout

    def publish_velocity():
        run_gz_topic("-t", "/cmd_vel", "-m", "gz.msgs.Twist", "-p", "linear: {x: 0.5}")

    try:
        server_command = ["gz", "sim", "-s", "-r", "--headless-rendering", str(WORLD_PATH)]
        group.start_process("gz", server_command, environment)
        assert "width: 320" in run_gz_topic("-e", "-n", "1", "-t", "/camera/image_raw")
        echo_command = ["gz", "topic", "-e", "-n", "1", "-t", "/bumper"]
        echo_process = group.start_process("bumper", echo_command, environment)
        # Under load, a command can be sent before Gazebo has discovered its publisher.
        wait_until(lambda: echo_process.poll() is not None, 150, publish_velocity)
        assert "hull" in (group.temporary_directory / "bumper.log").read_text()
    finally:
        print(group.read_log_tail("gz"))
        group.close()


def test_example_world_contains_an_exact_copy_of_the_rover_model():
    model_document = sdf.read_document(sdf.WORLDS_DIRECTORY / "rover/model.sdf")
    expected = sdf.find_element(model_document, "model")
    actual = sdf.find_element(sdf.read_document(WORLD_PATH), "world/model[@name='rover']")
    assert tostring(actual).split() == tostring(expected).split()
