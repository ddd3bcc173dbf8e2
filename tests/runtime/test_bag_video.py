import cv2
import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from rover_dqn.errors import RoverError
from rover_dqn.runtime.bag_video import write_bag_video
from rover_dqn.runtime.options import BagScanOptions
from tests.support.box_room import CAMERA, iterate_drive
from tests.support.paths import ROBOT_CASES
from tests.support.processes import run_cli

MOUNTING = {"camera_height": 0.22, "camera_pitch": 0.26}


def write_bag(path, image_topics, storage="MCAP", description=None):
    """Write three frames to each of `image_topics`, and a camera_info in its first namespace."""
    is_ros1 = storage == "ROS1"
    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_JAZZY)
    types = {name.rpartition("/")[2]: message_type for name, message_type in store.types.items()}
    matrices = np.zeros(5), CAMERA.matrix.ravel(), np.eye(3).ravel(), np.zeros(12)
    roi = types["RegionOfInterest"](0, 0, 0, 0, False)
    messages = [("/robot_description", types["String"](description))] if description else []
    for index, (_, _, frame) in enumerate(iterate_drive(step_count=3)):
        stamp = store.types["builtin_interfaces/msg/Time"](index + 1, 0)
        header = types["Header"](*[index] * is_ros1, stamp, "camera")
        for topic in image_topics:
            if topic.endswith("compressed"):
                image = types["CompressedImage"](header, "jpeg", cv2.imencode(".jpg", frame)[1])
            else:
                image = types["Image"](header, 120, 160, "rgb8", 0, 480, frame.ravel())
            info = types["CameraInfo"](header, 120, 160, "plumb_bob", *matrices, 0, 0, roi)
            messages += [(topic, image), (f"/{topic.split('/')[1]}/camera_info", info)]
    if is_ros1:
        writer, serialize = rosbag1.Writer(path), store.serialize_ros1
    else:
        writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[storage])
        serialize = store.serialize_cdr
    with writer:
        connections = {
            topic: writer.add_connection(topic, message.__msgtype__, typestore=store)
            for topic, message in dict(messages).items()
        }
        for index, (topic, message) in enumerate(messages):
            writer.write(connections[topic], index * 10**8, serialize(message, message.__msgtype__))
    return path


def scan_bag(bag, **values):
    """Return the shape of each frame of the bag's video."""
    video = bag.with_name("video.mp4")
    write_bag_video(BagScanOptions.parse_values({"bag": bag, "video": video, **values}))
    capture = cv2.VideoCapture(str(video))
    return [capture.read()[1].shape for _ in range(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)))]


@pytest.mark.parametrize(
    ("storage", "topics"),
    [
        ("MCAP", ["/camera/image_raw/compressed"]),
        ("SQLITE3", ["/camera/image_raw", "/camera/image_raw/compressed", "/depth/image_raw"]),
        ("ROS1", ["/camera/image_raw"]),
    ],
)
def test_each_frame_is_in_the_video(tmp_path, storage, topics):
    bag = write_bag(tmp_path / "my drive.bag", topics, storage)
    assert scan_bag(bag, **MOUNTING) == [(480, 640 + 480, 3)] * 3


def test_command_takes_the_geometry_from_the_bag(tmp_path):
    description = (ROBOT_CASES / "camera_10deg_down.urdf").read_text()
    bag = write_bag(tmp_path / "drive", ["/camera/image_raw"], description=description)
    result = run_cli("scan", "--bag", next(bag.glob("*.mcap")), "--video", tmp_path / "out.mp4")
    assert result.returncode == 0 and (tmp_path / "out.mp4").exists(), result.stderr


def test_errors_name_the_remedy(tmp_path):
    bag = write_bag(tmp_path / "drive", ["/front/image_raw", "/rear/image_raw"])
    (tmp_path / "broken.mcap").write_bytes(next(bag.glob("*.mcap")).read_bytes()[:5000])
    for path, values, message in [
        (bag, MOUNTING, "--image-topic. Give one of: /front/image_raw, /rear/image_raw"),
        (bag, {"image_topic": "/side/image_raw"}, "Give one of: /front"),
        (bag, {"image_topic": "front/image_raw"}, "set both camera_height and camera_pitch"),
        (bag, {"video": None}, "both --bag and --video"),
        (tmp_path / "broken.mcap", MOUNTING, "Cannot read the bag"),
        (tmp_path / "absent", MOUNTING, "Cannot read the bag"),
    ]:
        with pytest.raises(RoverError, match=message):
            scan_bag(path, **values)
    assert not list(tmp_path.glob("*.mp4"))
