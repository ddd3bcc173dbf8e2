"""A minimal DQN on the banana world, as a starting point for your own agent.

Usage: banana_dqn.py [MAX_EPISODES]
"""

import copy
import random
import sys
from collections import deque

import gymnasium
import numpy as np
import torch
from torch import nn

import rover_dqn  # noqa: F401  (registers the Gymnasium id)

BATCH_SIZE, GAMMA = 64, 0.99

env = gymnasium.make("rover_dqn/Banana-v0")
torch.set_num_threads(1)  # The network is too small to benefit from more threads.
q_network = nn.Sequential(
    nn.Linear(37, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 4)
)
target_network = copy.deepcopy(q_network)
optimizer = torch.optim.Adam(q_network.parameters(), lr=5e-4)
replay_buffer, episode_returns = deque(maxlen=100_000), []


def update_q_network():
    columns = zip(*random.sample(replay_buffer, BATCH_SIZE), strict=True)
    states, actions, rewards, next_states = (torch.tensor(np.array(column)) for column in columns)
    with torch.no_grad():  # Episodes end only by truncation, so every target bootstraps.
        td_targets = rewards.float() + GAMMA * target_network(next_states).amax(dim=1)
    loss = nn.functional.mse_loss(q_network(states)[range(BATCH_SIZE), actions], td_targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


max_episodes = int(sys.argv[1]) if sys.argv[1:] else 1000
for episode in range(1, max_episodes + 1):
    state, _ = env.reset()
    episode_return, epsilon = 0.0, max(0.96**episode, 0.02)
    for step in range(300):
        greedy_action = q_network(torch.from_numpy(state)).argmax().item()
        action = random.randrange(4) if random.random() < epsilon else greedy_action
        next_state, reward, *_ = env.step(action)
        replay_buffer.append((state, action, reward, next_state))
        state, episode_return = next_state, episode_return + reward
        if step % 4 == 0 and len(replay_buffer) >= BATCH_SIZE:
            update_q_network()
    target_network.load_state_dict(q_network.state_dict())
    episode_returns.append(episode_return)
    mean_return = np.mean(episode_returns[-100:])
    print(f"Episode {episode}: mean return of the last 100 is {mean_return:.2f}")
    if episode >= 100 and mean_return >= 13:
        print(f"Solved in {episode} episodes")
        break
