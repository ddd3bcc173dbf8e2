env: GreyLamp-v0
agent: null
seed: 0
minutes: null
steps: 2000
gui: false
device: auto
threads: null
checkpoint_seconds: 30.0
num_envs: 4
env_args: {}
rover:
  image_size: [64, 48]
  actions:
  - [0.5, 0.0]
  - [0.4, 0.6]
  - [0.4, -0.6]
  - [0.2, 1.2]
  - [0.2, -1.2]
  - [0.0, 1.5]
  - [0.0, -1.5]
  arenas: 16
  servers: 2
  renderer: auto
  timeout: 30.0
learner:
  double: true
  dueling: true
  n_step: 3
  gamma: 0.5
  convolutions:
  - [4, 4, 4]
  image_rows: [0.0, 1.0]
  edges: false
  hidden: [8]
  learning_rate: 0.001
  batch_size: 16
  steps_per_update: 2.0
  target_every: 50
  average_over: 500
  augment: false
  replay_size: 60
  warmup_steps: 30
  epsilon_end: 0.05
  epsilon_steps: 500
validation: {episodes: 2, first_steps: 25000, longest_gap: 100000}
