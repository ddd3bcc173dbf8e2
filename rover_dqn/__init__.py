"""Train a camera rover with DQN, and drive it. Importing this registers the Gymnasium ids."""

import gymnasium

ROVER_IDS = {"rover": "rover_dqn/Rover-v0", "rover-goal": "rover_dqn/RoverGoal-v0"}
UNITY_ID = "rover_dqn/Unity-v0"
BANANA_ID, VISUAL_BANANA_ID = "rover_dqn/Banana-v0", "rover_dqn/VisualBanana-v0"

for _task_name, _env_id in ROVER_IDS.items():
    gymnasium.register(
        _env_id,
        entry_point="rover_dqn.envs.gazebo.rover_env:RoverEnv",
        vector_entry_point="rover_dqn.envs.gazebo.rover_env:RoverVectorEnv",
        max_episode_steps=300,
        kwargs={"goals": True, "reward": "reach"} if _task_name == "rover-goal" else {},
    )
for _env_id in (BANANA_ID, VISUAL_BANANA_ID):
    gymnasium.register(
        _env_id,
        entry_point="rover_dqn.envs.banana.banana_env:BananaEnv",
        vector_entry_point="rover_dqn.envs.banana.banana_env:BananaVectorEnv",
        max_episode_steps=300,
        reward_threshold=13,
        kwargs={"camera": _env_id == VISUAL_BANANA_ID},
    )
gymnasium.register(
    UNITY_ID,
    entry_point="rover_dqn.envs.unity.unity_env:UnityEnv",
    vector_entry_point="rover_dqn.envs.unity.unity_env:UnityVectorEnv",
)
