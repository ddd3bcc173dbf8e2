# Gazebo Jetty and its Python bindings. The Makefile then adds requirements.txt with pip.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - gz-sim=10.1.0
  - gz-transport-python=15.0.2
  - gz-msgs-python=12.0.1
  - gz-math-python=9.0.0
  - sdformat-python=16.0.1
  - gz-tools=2.0.3
  - mesalib=26.2.3
  - numpy=2.4.6
  - pip
