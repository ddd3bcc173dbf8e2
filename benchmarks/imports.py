"""Imported worlds against Gazebo's rendering of the originals, and the speed of an import.

    imports.py WORLD... [--images DIRECTORY] [--speed]

Depth: the share of the pixels that either rendering has nearer than 4 m, and whose depths differ by
at most 5 cm, from 20 seeded start poses of the reference rover's camera. The second figure omits
the pixels that show the walls which the import adds around an open world.
Textures: the images that the world's materials and meshes name, found in the import by content.
--images writes the original's and the import's frames side by side.
--speed also times `rover-dqn check`, and the fleet against one stock rover in the original world.

If Gazebo rejects an original, it is given a copy whose models have no <inertial>.
"""

import argparse
import os
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np
from common import (
    SEEDS,
    build_cli_command,
    build_python_command,
    make_random_workload,
    set_up_benchmark,
)
from frames import StockSimulation, measure_frame_rates
from import_textures import find_absent_textures
from PIL import Image
from scipy.spatial.transform import Rotation

from rover_dqn.config.resolution import resolve_config
from rover_dqn.envs.gazebo import sdf
from rover_dqn.envs.gazebo.backend.launch import build_gazebo_environment
from rover_dqn.envs.gazebo.backend.world_builder import FAR_CLIP_METERS, WorldBuilder
from rover_dqn.envs.gazebo.importers.resources import ResourceResolver
from rover_dqn.envs.gazebo.importers.world import ImportedWorld
from rover_dqn.envs.gazebo.importers.world_xml import read_xml
from rover_dqn.envs.gazebo.robot import Robot
from rover_dqn.envs.gazebo.scenes.primitives import MIN_VERTICAL_CLEARANCE_METERS
from rover_dqn.errors import RoverError

POSE_COUNT, SEED = 20, SEEDS[0]
IMAGE_WIDTH, IMAGE_HEIGHT = 192, 144
MAX_DEPTH_METERS, DEPTH_TOLERANCE_METERS = 4, 0.05
CAMERA = Robot().camera


def build_camera_model(camera_poses):
    """Return a static model with a depth and color camera at each (x, y, z, yaw)."""
    model = Element("model", name="benchmark_cameras")
    sdf.set_text(model, "static", "true")
    link = SubElement(model, "link", name="link")
    for index, (x, y, z, yaw) in enumerate(camera_poses):
        sensor = SubElement(link, "sensor", name=f"camera_{index}", type="rgbd_camera")
        sdf.set_text(sensor, "pose", x, y, z, 0, CAMERA.pitch, yaw)
        sdf.set_text(sensor, "topic", f"/benchmark/camera_{index}")
        sdf.set_text(sensor, "camera/horizontal_fov", CAMERA.horizontal_fov)
        sdf.set_text(sensor, "camera/image/width", IMAGE_WIDTH)
        sdf.set_text(sensor, "camera/image/height", IMAGE_HEIGHT)
        sdf.set_text(sensor, "camera/clip/near", 0.03)
        sdf.set_text(sensor, "camera/clip/far", FAR_CLIP_METERS)
    return model


def render_world(root, camera_poses, directory):
    """Return the color and the depth frames of the SDF document `root`, or Gazebo's first error."""
    world = sdf.find_element(root, "world")
    # Without physics, movable models stay at their initial poses.
    sdf.remove_children(world, "plugin")
    plugin = SubElement(
        world, "plugin", filename="gz-sim-sensors-system", name="gz::sim::systems::Sensors"
    )
    sdf.set_text(plugin, "render_engine", "ogre2")
    sdf.set_text(world, "gz:policies/include_server_config_plugins", "false")
    world.append(build_camera_model(camera_poses))
    world_path, frames_path = directory / "rendered.sdf", directory / "frames.npz"
    ElementTree(root).write(world_path)
    script_path = Path(__file__).with_name("import_renderer.py")
    command = build_python_command(script_path, world_path, len(camera_poses), frames_path)
    errors, environment = [], build_gazebo_environment()
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        for line in process.stderr:
            errors += re.findall(r"Error Code \d+: .*?Msg: ([^\x1b\n]*)", line)
            if errors and "Failed to load a world" in errors[-1]:
                process.kill()  # The server would wait indefinitely.
    if process.returncode:
        return errors[0] if errors else f"exit status {process.returncode}"
    with np.load(frames_path) as frames:
        return frames["color"], frames["depth"]


def read_original(path):
    """Return the root element of the world file `path`, with local paths for Fuel's URIs."""
    root, resolver = read_xml(path), ResourceResolver(path)
    for uri in root.iter("uri"):
        if (uri.text or "").strip().startswith("http"):
            uri.text = str(resolver.resolve_uri(uri.text))
    directories = [*resolver.search_directories, sdf.WORLDS_DIRECTORY]
    os.environ["GZ_SIM_RESOURCE_PATH"] = ":".join(map(str, directories))
    return root


def remove_inertials(root, path, directory):
    """Remove each <inertial> from `root`, and from copies in `directory` of its models."""
    resolver = ResourceResolver(path)
    for link in root.iter("link"):
        sdf.remove_children(link, "inertial")
    for uri in root.iterfind(".//include/uri"):
        if (source := resolver.resolve_uri(uri.text)).is_dir():
            copy_path = directory / source.parent.name / source.name
            if not copy_path.exists():
                shutil.copytree(source, copy_path)
                for model_path in copy_path.glob("*.sdf"):
                    text = re.sub(rb"(?s)<inertial>.*?</inertial>", b"", model_path.read_bytes())
                    model_path.write_bytes(text)
            uri.text = str(copy_path)


def compute_boundary_mask(depths, camera_poses, half_size):
    """Return which pixels show a point on the walls at `half_size` around the origin."""
    focal_length = IMAGE_WIDTH / 2 / np.tan(CAMERA.horizontal_fov / 2)
    rows, columns = np.mgrid[:IMAGE_HEIGHT, :IMAGE_WIDTH] + 0.5
    left, up = (IMAGE_WIDTH / 2 - columns) / focal_length, (IMAGE_HEIGHT / 2 - rows) / focal_length
    rays, masks = np.dstack([np.ones_like(left), left, up]), []
    for depth, (*position, yaw) in zip(depths, camera_poses, strict=True):
        rotation = Rotation.from_euler("xyz", (0, CAMERA.pitch, yaw)).as_matrix()
        points = position + rays @ rotation.T * depth.clip(0, FAR_CLIP_METERS)[..., None]
        masks.append(abs((abs(points[..., :2]) - half_size).max(axis=2)) < 0.03)
    return np.array(masks)


def write_comparison(path, original_images, imported_images, error_masks):
    """Write a grid of triples: the original, the import, and the pixels whose depths differ."""
    error_images = np.where(error_masks[..., None], (255, 0, 0), original_images // 3)
    triples = np.concatenate([original_images, imported_images, error_images], axis=2)
    triples = np.pad(triples, ((0, 0), (0, 6), (0, 12), (0, 0)), constant_values=255)
    grid = np.hstack([np.vstack(column) for column in np.split(triples, 2)])
    Image.fromarray(grid.astype(np.uint8)).save(path)


def compare_renderings(path, scene, directory, image_directory):
    """Print the depth agreement. Return the root element that Gazebo loaded, or None."""
    rng = np.random.default_rng(SEED)
    x, y, yaw = np.transpose([scene.sample_start_pose(rng) for _ in range(POSE_COUNT)])
    poses = np.column_stack([x, y, np.full(POSE_COUNT, CAMERA.height), yaw])
    original_poses = poses + np.append(scene.origin, 0)
    root = read_original(path)
    if isinstance(original := render_world(root, original_poses, directory), str):
        print(f"  Gazebo rejects the original: {original}", flush=True)
        remove_inertials(root := read_original(path), path, directory)
        if isinstance(original := render_world(root, original_poses, directory), str):
            print(f"  Gazebo rejects it without <inertial> too: {original}", flush=True)
            return None
    builder = WorldBuilder([scene], Robot(), [], (0, 0), 0.2, 0.001, gui_enabled=False)
    import_path = builder.write_files(directory / "import", "ogre2")
    images, depths = render_world(read_xml(import_path), poses, import_path.parent)

    original_images, original_depths = original
    near_mask = np.minimum(original_depths, depths) < MAX_DEPTH_METERS
    error_mask = near_mask & ~np.isclose(original_depths, depths, 0, DEPTH_TOLERANCE_METERS)
    inner_mask = near_mask & ~compute_boundary_mask(depths, poses, scene.floor.half_size)
    share, inner_share = (1 - error_mask[mask].mean() for mask in (near_mask, inner_mask))
    print(f"  depth: {share:.2%}, and {inner_share:.2%} without the added walls", flush=True)
    if image_directory:
        image_directory.mkdir(parents=True, exist_ok=True)
        write_comparison(image_directory / f"{path.stem}.png", original_images, images, error_mask)
    return root


def measure_speed(path, scene, original_root):
    start_time = time.perf_counter()
    subprocess.run(build_cli_command("check", "--world", path), capture_output=True, check=True)
    print(f"  rover-dqn check: {time.perf_counter() - start_time:.1f} s", flush=True)
    world = sdf.find_element(original_root, "world")
    sdf.remove_children(world, "model[@name='benchmark_cameras']")
    for pose in world.iterfind(".//pose[@frame='']"):  # The stock world has a later SDF version.
        del pose.attrib["frame"]
    elements = [child for child in world if child.tag in ("model", "include", "light", "scene")]
    clearances = scene.distance_field.get_distances(scene.start_positions)
    position = scene.origin + np.append(scene.start_positions[clearances.argmax()], 0)
    stock_simulation = StockSimulation(start_position=position, world_elements=elements)
    with closing(resolve_config({"env": "rover", "world": path}).make_training_env()) as env:
        workloads = [stock_simulation.step, make_random_workload(env, SEED)]
        stock_rate, fleet_rate = measure_frame_rates(workloads, interval_count=6)
    print(
        f"  frames/s: stock {stock_rate:.2f}, training fleet {fleet_rate:.0f} "
        f"({fleet_rate / stock_rate:.0f}x)",
        flush=True,
    )


def measure_world(path, arguments, directory):
    print(path.name, flush=True)
    start_time = time.perf_counter()
    try:
        scene = ImportedWorld(path, MIN_VERTICAL_CLEARANCE_METERS)
    except RoverError as error:
        print(f"  rejected: {error}", flush=True)
        return
    seconds = time.perf_counter() - start_time
    print(f"  import: {seconds:.1f} s, {len(scene.warnings)} warnings", flush=True)
    texture_count, absent_names = find_absent_textures(path, scene, directory)
    print(f"  textures: {texture_count - len(absent_names)} of {texture_count}", *absent_names)
    original_root = compare_renderings(path, scene, directory, arguments.images)
    if arguments.speed and original_root is not None:
        measure_speed(path, scene, original_root)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("worlds", nargs="+", type=Path)
    parser.add_argument("--images", type=Path)
    parser.add_argument("--speed", action="store_true")
    arguments = parser.parse_args()
    if arguments.speed and len(arguments.worlds) > 1:
        parser.error("--speed takes one world: a process can run only one stock simulation.")
    set_up_benchmark()
    resource_path = os.environ.get("GZ_SIM_RESOURCE_PATH", "")
    for path in arguments.worlds:
        os.environ["GZ_SIM_RESOURCE_PATH"] = resource_path
        with tempfile.TemporaryDirectory() as directory:
            measure_world(path.absolute(), arguments, Path(directory))
    os._exit(0)  # Gazebo's teardown can hang.


if __name__ == "__main__":
    main()
