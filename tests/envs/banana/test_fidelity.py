"""The built-in banana world against data that was recorded in Udacity's Unity build.

`pytest -s` shows the measurements. FIDELITY_EPISODES sets the episodes for each policy.
"""

import json
import os

import gymnasium
import numpy as np

from rover_dqn import BANANA_ID
from rover_dqn.envs.banana import physics, rays
from rover_dqn.evaluation.metrics import summarize_episodes
from rover_dqn.evaluation.rollout import evaluate_policy
from tests.support.banana_recordings import RECORDINGS_DIRECTORY, requires_recordings

EPISODE_COUNT = int(os.environ.get("FIDELITY_EPISODES", "300"))

pytestmark = requires_recordings


def replay_actions(initial_pose, actions):
    """Yield the displacement and the observation after each action, in an arena with no bananas."""
    agents = np.array([[*initial_pose, physics.START_HEIGHT, 0, 0, 0]])
    bananas = np.zeros((1, 0, 5))
    for action in actions:
        physics.step_arenas(agents, bananas, np.array([action]), np.random.default_rng(0))
        yield agents[0, :2] - initial_pose[:2], rays.compute_observations(agents, bananas)[0]


def get_ray_values(observations):
    """Return the distances in meters and the wall hit mask, each of shape (step, ray)."""
    values = observations[:, :-2].reshape(len(observations), -1, rays.VALUES_PER_RAY)
    return values[..., rays.DISTANCE] * rays.RAY_LENGTH, values[..., rays.WALL] == 1


def generate_initial_poses(actions, observations):
    """Yield, for each heading in whole degrees, the poses that put the extreme hits on walls."""
    distances, wall_mask = get_ray_values(observations)
    half_extent = physics.ARENA_HALF_EXTENT - rays.SPHERE_RADIUS
    for heading in np.radians(np.arange(90)):
        hits = (distances[0] * np.exp(1j * (heading + rays.RAY_ANGLES)))[wall_mask[0]]
        displacement, _ = next(replay_actions([0, 0, heading], actions))
        for x in (hits.real.min(), hits.real.max()):
            for y in (hits.imag.min(), hits.imag.max()):
                position = np.copysign(half_extent, [x, y]) - [x, y] - displacement
                yield [*position, heading]


def compute_replay_errors(initial_pose, actions, expected):
    """Return each step's maximum error in velocity (m/s) and in the rays that hit a wall (m)."""
    actual = np.array([observation for _, observation in replay_actions(initial_pose, actions)])
    expected_distances, wall_mask = get_ray_values(expected)
    wall_errors = abs(get_ray_values(actual)[0] - expected_distances) * wall_mask
    return abs(actual - expected)[:, -2:].max(axis=1), wall_errors.max(axis=1)


def test_physics_reproduces_the_recorded_trajectory():
    recording = json.loads((RECORDINGS_DIRECTORY / "trace.json").read_text())
    actions, expected = recording["actions"], np.array(recording["states"][1:])
    # The recording has no initial pose, so it is fitted to the wall rays of the first step.
    candidates = generate_initial_poses(actions, expected)
    velocity_errors, wall_errors = min(
        (compute_replay_errors(pose, actions, expected) for pose in candidates),
        key=lambda errors: errors[1][0],
    )
    print("\nVelocity error, m/s:", *(f"{error:.1e}" for error in velocity_errors))
    print("Wall ray error, m:", *(f"{error:.1e}" for error in wall_errors))
    assert velocity_errors[:8].max() < 1e-4 and wall_errors[:8].max() < 1e-3
    assert velocity_errors[8:].max() < 0.5  # The agent lands, and that friction is unknown.


class MLPPolicy:
    """A greedy policy from an .npz file of a ReLU network's weights wN and biases bN."""

    def __init__(self, path):
        with np.load(path) as arrays:
            self._layers = [
                (arrays[name], arrays["b" + name[1:]]) for name in sorted(arrays) if name[0] == "w"
            ]

    def act(self, observation, first):
        activations = observation["observation"]
        for weights, biases in self._layers:
            outputs = activations @ weights.T + biases
            activations = outputs.clip(0)
        return outputs.argmax(axis=1)


def test_policies_trained_in_unity_reach_their_reported_returns():
    directory, env = RECORDINGS_DIRECTORY / "policies", gymnasium.make_vec(BANANA_ID, 100)
    returns = []
    print()
    for entry in json.loads((directory / "index.json").read_text())["policies"]:
        policy, epsilon = MLPPolicy(directory / entry["file"]), entry["reported_epsilon"]
        episodes = evaluate_policy(policy, env, EPISODE_COUNT, 1, epsilon=epsilon)
        mean_return = summarize_episodes(episodes)["mean_return"]
        returns.append((entry["reported_score"], mean_return))
        print(f"{entry['repo']}: {entry['reported_score']:.2f} in Unity, {mean_return:.2f} here")
    expected, actual = np.array(returns).T
    print(f"Mean: {expected.mean():.2f} in Unity, {actual.mean():.2f} here")
    assert abs(actual.mean() - expected.mean()) < 1 and abs(actual - expected).max() < 2.5
