# Udacity's Navigation project, with the 37-value vector observation.
build: [Banana_Linux/Banana.x86_64, Banana_Linux_NoVis/Banana.x86_64]
built_in: rover_dqn/Banana-v0
graphics: false
