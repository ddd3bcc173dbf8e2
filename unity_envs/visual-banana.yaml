# Udacity's Navigation project, with camera images as observations.
build: VisualBanana_Linux/Banana.x86_64
built_in: rover_dqn/VisualBanana-v0
