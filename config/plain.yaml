# Standard arenas with edge input. It learns quickly, and does not transfer to furnished rooms.
env: rover
minutes: 3
rover:
  world: arenas
  faults: false
  reward: keep_moving
  arenas: 64
  image_size: [64, 48]
learner:
  range_finder: []
  edges: true
  image_rows: [0.25, 0.67]
  frame_stack: 1
  c51: false
  support: []
  gamma: 0.9
  hidden: [256]
  batch_size: 64
  steps_per_update: 8
  target_every: 50
  learning_rate: 0.001
  epsilon_steps: 6000
  replay_size: 100000
  new_worlds_every: 0
validation:
  episodes: 64
  first_steps: 25000
  longest_gap: 100000
