# An example: rover-dqn train --config config/train.yaml
# Keys that are left out keep the task's defaults. `rover-dqn train --help` lists them all.
env: explore
seed: 1
minutes: 10
rover:
  arenas: 256
learner:
  learning_rate: 5e-4
