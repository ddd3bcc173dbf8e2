env: rover
agent: null
seed: 0
minutes: null
steps: 80
solved_at: null
init: null
gui: false
device: auto
threads: null
checkpoint_seconds: 30.0
num_envs: 2
env_args: {}
rover:
  world: arenas
  robot: null
  max_linear_speed: null
  max_angular_speed: null
  image_size: [16, 16]
  actions: []
  arenas: 2
  reward: explore
  faults: true
  servers: 1
  renderer: auto
  timeout: 30.0
learner:
  double: true
  dueling: true
  n_step: 3
  prioritized: false
  c51: true
  noisy: false
  gamma: 0.95
  clip_rewards: false
  priority_alpha: 0.6
  priority_beta: 0.4
  priority_steps: 100000
  atoms: 31
  support: [-9.0, 4.0]
  noise_sigma: 0.5
  frame_stack: 2
  past_actions: false
  patches: []
  range_finder: [2, 2, 2, 2]
  range_steps_per_update: 20.0
  range_learning_rate: 0.02
  range_frames: 1000
  convolutions:
  - [32, 4, 4]
  - [32, 3, 2]
  - [32, 3, 1]
  padding: true
  any_image_layout: true
  image_rows: [0.0, 0.8]
  edges: false
  background: false
  hidden: [4]
  layer_norm: true
  optimiser: adam
  learning_rate: 0.002
  optimiser_epsilon: 1.0e-08
  weight_decay: 0.0
  batch_size: 8
  steps_per_update: 4.0
  target_every: 25
  average_over: 500
  act_on_average: false
  augment: true
  replay_size: 100
  warmup_steps: 20
  new_worlds_every: 250000
  epsilon_start: 1.0
  epsilon_end: 0.05
  epsilon_steps: 10000
validation: {episodes: 0, epsilon: 0.0, first_steps: 60000, longest_gap: 500000}
