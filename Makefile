# Each target builds the environment in .conda/ if needed. Pass options as ARGS="--gui".
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))) $(MAMBA_EXE) $(CONDA_EXE))
# A ROS 2 installation sourced in this shell has another Python, and must not show through.
RUN := env -u PYTHONPATH -u LD_LIBRARY_PATH -u AMENT_PREFIX_PATH -u RMW_IMPLEMENTATION \
	-u GZ_CONFIG_PATH PYTHONNOUSERSITE=1 PATH="$(CURDIR)/.conda/bin:$$PATH"

.PHONY: train drive test lint env official

train: env
	$(RUN) rover-dqn train $(ARGS)

drive: env
	$(RUN) rover-dqn drive $(ARGS)

# Many tests wait on timers, so three workers suit even two cores.
test: lint official
	$(RUN) python -m pytest --numprocesses 3 --dist worksteal $(ARGS)

lint: env
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

env: .conda/pip.done

# The official ML-Agents client, which checks our protocol, needs a Python of its own.
official: .conda/official/done

.conda/official/done: .conda/conda.done
	rm -rf .conda/official
	"$(CONDA)" create --yes --quiet --prefix "$(CURDIR)/.conda/official" \
		--override-channels --channel conda-forge python=3.10.12 pip
	$(RUN) .conda/official/bin/python -m pip install --quiet mlagents-envs==1.1.0
	touch $@

.conda/conda.done: environment.yml
	$(if $(CONDA),,$(error Install micromamba, mamba or conda, and run make again))
	rm -rf .conda
	"$(CONDA)" env create --yes --quiet --prefix "$(CURDIR)/.conda" --file environment.yml
	touch .conda/COLCON_IGNORE $@

.conda/pip.done: .conda/conda.done requirements.txt setup.py
	$(RUN) python -m pip install --quiet --no-compile --requirement requirements.txt --editable .
	@# Unlike pip, this uses every core. It fails on the packages' templates and Python 2 files.
	$(RUN) python -W ignore -m compileall -qq -j 0 -x /tests/ .conda/lib/python3.11/site-packages || true
	@# The rclpy wheels restart every Python, which kills the one that is embedded in `gz sim`.
	echo 'import sys; sys.orig_argv and __import__("ros_wheels_bootstrapper")' \
		> .conda/lib/python3.11/site-packages/ros_wheels_bootstrapper.pth
	touch $@
