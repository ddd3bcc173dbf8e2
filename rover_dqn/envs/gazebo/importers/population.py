"""Expansion of <population> elements to models, at the positions that Gazebo Classic uses."""

import copy
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.spatial.transform import Rotation

from rover_dqn.envs.gazebo import sdf
from rover_dqn.errors import SettingsError

SAMPLES_PER_CLUSTER = 30  # For the distribution "uniform", whose positions are k-means centroids.


def expand_populations(world: Element, path: Path, max_count: int) -> list[str]:
    """Append each population's models to `world`. Return the names of the random populations."""
    rng, random_names = np.random.default_rng(0), []
    for population in world.findall("population"):
        name = population.get("name", "")
        distribution = population.findtext("distribution/type", "").strip()
        try:
            model = sdf.find_element(population, "model")
            offsets, origin = _compute_offsets(population, distribution, max_count, rng)
            pose = np.array(population.findtext("pose", "0 0 0 0 0 0").split(), float)
            positions = pose[:3] + origin + Rotation.from_euler("xyz", pose[3:]).apply(offsets)
        except (LookupError, ValueError, OverflowError) as error:
            raise SettingsError(
                f"The population '{name}' in {path} is invalid: {error}. Correct or remove it."
            ) from None
        for index, position in enumerate(positions):
            clone = copy.deepcopy(model)
            clone.set("name", f"{model.get('name')}_clone_{index}")
            sdf.remove_children(clone, "pose")
            sdf.set_text(clone, "pose", *position, 0, 0, 0)
            world.append(clone)
        if distribution in ("random", "uniform"):
            random_names.append(name)
    return random_names


def _compute_offsets(
    population: Element, distribution: str, max_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return the offsets (count, 3) that the population's pose rotates, and their origin (3,)."""
    is_grid = distribution == "grid"
    count_paths = ("distribution/cols", "distribution/rows") if is_grid else ("model_count",)
    counts = [int(sdf.parse_floats(population, path)[0]) for path in count_paths]
    if min(counts) < 1 or (count := int(np.prod(counts, dtype=float))) > max_count:
        raise ValueError(f"its model count is not between 1 and {max_count:,}")
    if is_grid:
        step = np.array(sdf.parse_floats(population, "distribution/step"))
        offsets = np.mgrid[: counts[1], : counts[0], :1].reshape(3, -1).T[:, [1, 0, 2]] * step
        return offsets, -offsets[-1] / 2

    is_box = population.find("box") is not None
    sample_count = count * (SAMPLES_PER_CLUSTER if distribution == "uniform" else 1)
    fractions = rng.random((sample_count, 3))
    if is_box and distribution in ("linear-x", "linear-y", "linear-z"):
        fractions = np.full((count, 3), 0.5)
        fractions[:, "xyz".index(distribution[-1])] = np.arange(count) / count
    elif distribution not in ("random", "uniform"):
        raise ValueError(f"its region does not support the distribution '{distribution}'")
    if is_box:
        size = np.array(sdf.parse_floats(population, "box/size"))
        offsets, origin = fractions * size, -size / 2
    else:
        radii = fractions[:, 0] * sdf.parse_floats(population, "cylinder/radius")
        heights = fractions[:, 2] * sdf.parse_floats(population, "cylinder/length")
        angles, origin = 2 * np.pi * fractions[:, 1], np.zeros(3)
        offsets = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), heights])
    if distribution == "uniform":
        offsets, _ = kmeans2(offsets, offsets[:count], minit="matrix")
    return offsets, origin
