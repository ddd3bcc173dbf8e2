"""Dynamics of agents and bananas, in meters and seconds. Headings are counterclockwise from x."""

import math

import numba
import numpy as np

# Columns of an agent's state. A banana's state has the first five. Z is the bottom face's height.
X, Y, HEADING, Z, VZ, VX, VY = range(7)
ACTION_COUNT = 4
FORWARD, BACKWARD, LEFT, RIGHT = range(ACTION_COUNT)

YELLOW_COUNT, BANANA_COUNT = 30, 60  # Bananas with an index below YELLOW_COUNT are yellow.
ARENA_HALF_EXTENT, SPAWN_HALF_EXTENT = 49.5, 45.0
AGENT_HALF_EXTENT = 0.5  # The agent is a cube.
BANANA_HALF_LENGTH, BANANA_HALF_WIDTH, BANANA_HEIGHT = 2.901 / 2, 1.086 / 2, 1.088
BANANA_BOUNDING_RADIUS = math.hypot(BANANA_HALF_LENGTH, BANANA_HALF_WIDTH)
START_HEIGHT, RESPAWN_HEIGHT = 1.0, 3.0

SUBSTEP_SECONDS, SUBSTEP_COUNT, MAX_EPISODE_STEPS = 0.02, 5, 300
STEP_SECONDS = SUBSTEP_SECONDS * SUBSTEP_COUNT
GRAVITY, BRAKE_THRESHOLD_SPEED = 9.81, 5.0
# Changes in each substep: of speed in m/s, of heading in radians, and factors on the velocity.
THRUST_SPEED_CHANGE, FRICTION_SPEED_CHANGE, TURN_ANGLE = 2.0, 0.235, math.radians(6)
BRAKE_FACTOR, DRAG_FACTOR = 0.85, 0.99


def sample_initial_state(
    arena_count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return agents, shape (arena_count, 7), and bananas, shape (arena_count, BANANA_COUNT, 5)."""
    agents, bananas = np.zeros((arena_count, 7)), np.zeros((arena_count, BANANA_COUNT, 5))
    spawn_range = -SPAWN_HALF_EXTENT, SPAWN_HALF_EXTENT
    agents[:, :HEADING] = rng.uniform(*spawn_range, (arena_count, 2))
    agents[:, HEADING] = np.radians(rng.integers(360, size=arena_count))
    agents[:, Z] = START_HEIGHT
    bananas[..., :HEADING] = rng.uniform(*spawn_range, (arena_count, BANANA_COUNT, 2))
    bananas[..., HEADING] = rng.uniform(0, 2 * np.pi, (arena_count, BANANA_COUNT))
    return agents, bananas


@numba.njit(cache=True, nogil=True)
def step_arenas(
    agents: np.ndarray, bananas: np.ndarray, actions: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Advance `agents` and `bananas` in place by STEP_SECONDS. Return each arena's reward."""
    rewards = np.zeros(len(agents))
    for arena_index, agent in enumerate(agents):
        for _ in range(SUBSTEP_COUNT):
            _move_agent(agent, actions[arena_index])
            for banana_index, banana in enumerate(bananas[arena_index]):
                if banana[Z]:
                    banana[VZ] -= GRAVITY * SUBSTEP_SECONDS
                    _integrate_height(banana)
                if _is_colliding(agent, banana):
                    rewards[arena_index] += 1 if banana_index < YELLOW_COUNT else -1
                    banana[X] = rng.uniform(-SPAWN_HALF_EXTENT, SPAWN_HALF_EXTENT)
                    banana[Y] = rng.uniform(-SPAWN_HALF_EXTENT, SPAWN_HALF_EXTENT)
                    banana[Z] += RESPAWN_HEIGHT
    return rewards


@numba.njit(cache=True)
def _move_agent(agent: np.ndarray, action: int) -> None:
    """Advance `agent` in place by one substep."""
    thrust = THRUST_SPEED_CHANGE * (int(action == FORWARD) - int(action == BACKWARD))
    agent[HEADING] += TURN_ANGLE * (int(action == LEFT) - int(action == RIGHT))
    cos, sin = math.cos(agent[HEADING]), math.sin(agent[HEADING])
    squared_speed = agent[VX] ** 2 + agent[VY] ** 2 + agent[VZ] ** 2
    brake_factor = BRAKE_FACTOR if squared_speed > BRAKE_THRESHOLD_SPEED**2 else 1
    agent[VX] = (agent[VX] * brake_factor + thrust * cos) * DRAG_FACTOR
    agent[VY] = (agent[VY] * brake_factor + thrust * sin) * DRAG_FACTOR
    agent[VZ] = (agent[VZ] * brake_factor - GRAVITY * SUBSTEP_SECONDS) * DRAG_FACTOR
    # Friction is proportional to the floor's normal impulse, so it is largest on landing.
    friction = FRICTION_SPEED_CHANGE * -agent[VZ] / (GRAVITY * SUBSTEP_SECONDS * DRAG_FACTOR)
    _integrate_height(agent)
    if not agent[Z]:
        friction_factor = 1 - friction / max(math.hypot(agent[VX], agent[VY]), friction)
        agent[VX] *= friction_factor
        agent[VY] *= friction_factor
    max_coordinate = ARENA_HALF_EXTENT - AGENT_HALF_EXTENT * (abs(cos) + abs(sin))
    for position_column, velocity_column in ((X, VX), (Y, VY)):
        agent[position_column] += agent[velocity_column] * SUBSTEP_SECONDS
        if abs(agent[position_column]) > max_coordinate:
            agent[position_column] = math.copysign(max_coordinate, agent[position_column])
            agent[velocity_column] = 0


@numba.njit(cache=True)
def _integrate_height(body: np.ndarray) -> None:
    """Advance the height of an agent or a banana by one substep, and stop it at the floor."""
    body[Z] += body[VZ] * SUBSTEP_SECONDS
    if body[Z] <= 0:
        body[Z] = body[VZ] = 0


@numba.njit(cache=True, inline="always")
def _is_colliding(agent: np.ndarray, banana: np.ndarray) -> bool:
    """Apply the separating axis test to the two upright collision boxes."""
    x, y = banana[X] - agent[X], banana[Y] - agent[Y]
    if x * x + y * y > (BANANA_BOUNDING_RADIUS + 2 * AGENT_HALF_EXTENT) ** 2:
        return False
    relative_heading = banana[HEADING] - agent[HEADING]
    cos, sin = abs(math.cos(relative_heading)), abs(math.sin(relative_heading))
    forward, right = transform_to_body_frame(agent[HEADING], x, y)
    longitudinal, lateral = transform_to_body_frame(banana[HEADING], x, y)
    return (
        -BANANA_HEIGHT < banana[Z] - agent[Z] < 2 * AGENT_HALF_EXTENT
        and abs(forward) < AGENT_HALF_EXTENT + BANANA_HALF_LENGTH * cos + BANANA_HALF_WIDTH * sin
        and abs(right) < AGENT_HALF_EXTENT + BANANA_HALF_LENGTH * sin + BANANA_HALF_WIDTH * cos
        and abs(longitudinal) < BANANA_HALF_LENGTH + AGENT_HALF_EXTENT * (cos + sin)
        and abs(lateral) < BANANA_HALF_WIDTH + AGENT_HALF_EXTENT * (cos + sin)
    )


@numba.njit(cache=True)
def transform_to_body_frame(heading: float, x: float, y: float) -> tuple[float, float]:
    """Return the (forward, right) components of a world vector: left-handed, as in Unity."""
    cos, sin = math.cos(heading), math.sin(heading)
    return x * cos + y * sin, x * sin - y * cos


@numba.njit(cache=True)
def compute_wall_distance(origin: float, direction: float, half_extent: float) -> float:
    """Return the t at which `origin + t * direction` reaches ±`half_extent`, on one axis."""
    return (math.copysign(half_extent, direction) - origin) / direction if direction else math.inf
