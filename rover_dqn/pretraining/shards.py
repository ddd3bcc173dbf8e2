"""Rendering of labeled frames and their backbone features into files, on every core."""

import hashlib
import math
import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from safetensors.numpy import save_file
from tqdm import tqdm

from rover_dqn.envs.gazebo.scenes.mesh import TriangleArray
from rover_dqn.envs.gazebo.scenes.registry import build_scenes
from rover_dqn.envs.gazebo.scenes.scene import Scene
from rover_dqn.perception.canonical_view import FULL_SIZE, HALF_SIZE
from rover_dqn.pretraining.catalog import Catalog, load_catalog
from rover_dqn.pretraining.dataset import Arrays
from rover_dqn.pretraining.options import EstimatorTrainingOptions
from rover_dqn.pretraining.renderer import Renderer
from rover_dqn.pretraining.rooms import FurnishedRoom
from rover_dqn.pretraining.samples import Sample, render_samples
from rover_dqn.pretraining.surfaces import Material, Surface
from rover_dqn.utils.atomic_write import translate_write_errors, write_atomically
from rover_dqn.utils.onnx_session import create_session

SHARD_FRAME_COUNT = 256
FRAMES_PER_ROOM = 12
TRAINING_SCENE_INTERVAL = 6  # One in so many shards shows the scenes of `rover-dqn train`.
_load_catalog_once = cache(load_catalog)


def render_shards(options: EstimatorTrainingOptions, backbone: bytes) -> list[Path]:
    """Return the paths of the shards, with the features of the ONNX model `backbone`."""
    with translate_write_errors(options.out):
        (options.out / "frames").mkdir(parents=True, exist_ok=True)
    shard_count = math.ceil(options.frames / SHARD_FRAME_COUNT)
    process_count = min(shard_count, len(os.sched_getaffinity(0)))
    executor = ProcessPoolExecutor(process_count, multiprocessing.get_context("spawn"))
    try:
        paths = executor.map(partial(_render_shard, options, backbone), range(shard_count))
        return list(tqdm(paths, "Rendering", shard_count, unit="shard"))
    finally:
        executor.shutdown(cancel_futures=True)


def _render_shard(options: EstimatorTrainingOptions, backbone: bytes, index: int) -> Path:
    """Write one shard unless it exists, under a name that depends on all of its inputs."""
    frame_count = min(SHARD_FRAME_COUNT, options.frames - index * SHARD_FRAME_COUNT)
    sources = [
        (path, path.stat().st_mtime)
        for path in (options.world, options.furniture)
        if path and path.exists()
    ]
    digest = hashlib.sha256(backbone + repr((options.seed, frame_count, sources)).encode())
    path = options.out / "frames" / f"{index}-{digest.hexdigest()[:12]}.safetensors"
    if not path.exists():
        rng = np.random.default_rng([options.seed, index])
        if options.world and index % 2 == 0:
            samples = render_samples(*_load_world_once(options.world), FULL_SIZE, rng)
        elif index % TRAINING_SCENE_INTERVAL == TRAINING_SCENE_INTERVAL - 1:
            samples = render_training_scenes(rng)
        else:
            samples = render_rooms(_load_catalog_once(options.furniture), rng)
        shard = stack_samples(samples, frame_count)
        write_shard(add_features(shard, create_session(backbone, "The backbone")), path)
    return path


def render_rooms(catalog: Catalog, rng: np.random.Generator) -> Iterator[Sample]:
    for room in (FurnishedRoom(catalog, rng) for _ in count()):
        renderer, idealized_probability = (
            Renderer(room.surfaces),
            0.7 if room.is_untextured else 0.1,
        )
        samples = render_samples(renderer, room.half_size, FULL_SIZE, rng, idealized_probability)
        yield from islice(samples, FRAMES_PER_ROOM)


@cache
def _load_world_once(path: Path) -> tuple[Renderer, np.ndarray]:
    """Return the renderer of a world file, and the half size of its floor in meters."""
    [world] = build_scenes(str(path), 1, 1, robot_height=0, rng=np.random.default_rng(0))
    return _build_renderer(world), world.floor.half_size


def _build_renderer(world: Scene) -> Renderer:
    surfaces = []
    for image, faces in world.build_visual_meshes():
        material = Material(texture=np.asarray(image.convert("RGB")) if image else None)
        surfaces.append(Surface(TriangleArray.from_faces(faces), material))
    return Renderer(surfaces)


def render_training_scenes(rng: np.random.Generator) -> Iterator[Sample]:
    """Yield frames of the scenes in which policies are trained."""
    while True:
        [scene] = build_scenes("varied" if rng.random() < 0.8 else "arenas", 1, 1, 0, rng)
        samples = render_samples(_build_renderer(scene), scene.floor.half_size, FULL_SIZE, rng)
        yield from islice(samples, FRAMES_PER_ROOM // 2)


def stack_samples(samples: Iterator[Sample], frame_count: int) -> Arrays:
    columns = zip(Sample._fields, zip(*islice(samples, frame_count), strict=True), strict=True)
    return {
        name: np.array(rows, np.uint8 if name == "image" else np.float16) for name, rows in columns
    }


def add_features(shard: Arrays, backbone: Any) -> Arrays:
    """Return `shard` and its mirror images, with their features from the `backbone` session."""
    arrays = {
        name: np.concatenate([array, np.flip(array, 2 if name == "image" else -1)])
        for name, array in shard.items()
    }
    images = arrays["image"]
    # The mirror images also get other colors.
    mirrored = images[len(images) // 2 :]
    mirrored[::2] = mirrored[::2, ..., ::-1]
    arrays["half_image"] = np.array(
        [cv2.resize(image, HALF_SIZE, None, 0, 0, cv2.INTER_AREA) for image in images]
    )
    for prefix in ("", "half_"):
        features = [
            backbone.run(None, {"image": image[None]})[0] for image in arrays[f"{prefix}image"]
        ]
        arrays[f"{prefix}features"] = np.concatenate(features, dtype=np.float16)
    return arrays


def write_shard(arrays: Arrays, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        save_file(arrays, temporary_path)
