env: GreyLamp-v0
agent: null
seed: 0
minutes: null
steps: 2000
solved_at: 8.0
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
  prioritized: true
  c51: true
  noisy: false
  gamma: 0.5
  clip_rewards: false
  priority_alpha: 0.5
  priority_beta: 0.4
  priority_steps: 100000
  atoms: 5
  support: []
  noise_sigma: 0.5
  frame_stack: 2
  past_actions: true
  patches: []
  convolutions:
  - [4, 4, 4]
  padding: true
  any_image_layout: true
  image_rows: [0.0, 1.0]
  edges: false
  background: true
  hidden: [8]
  layer_norm: true
  optimiser: adam
  learning_rate: 0.003
  optimiser_epsilon: 1.0e-08
  weight_decay: 0.1
  batch_size: 16
  steps_per_update: 2.0
  target_every: 50
  average_over: 500
  act_on_average: true
  augment: false
  replay_size: 60
  warmup_steps: 30
  epsilon_start: 1.0
  epsilon_end: 0.05
  epsilon_steps: 500
validation: {episodes: 2, epsilon: 0.0, first_steps: 25000, longest_gap: 100000}
