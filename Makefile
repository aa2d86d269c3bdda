# Extra options go in ARGS, as in: make demo ARGS="--seed 3"
# PYTHON overrides .python-version, and TORCH is a pip requirement for a particular torch.
WORLD ?= maze
WORKERS ?= 2
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
GAZEBO_PACKAGES = python=3.11 gz-sim=10 gz-transport-python gz-msgs-python mesa-llvmpipe pytorch-cpu numba pip
# What JetPack 6 has, and the oldest torch that the package accepts.
OLDEST_PACKAGES = python=3.10 numpy=1.21 pytorch-cpu=2.5 pip
OLDEST_WHEELS = "numpy==1.21.*" "numba==0.56.*" "scipy==1.8.*" "opencv-python-headless==4.5.5.*"
CORE_TESTS = test/core test/mapping test/planning test/models/test_inference.py test/models/test_released_formats.py \
	test/memory/test_dnc.py test/control/test_collision_monitor.py \
	test/integration/test_camera_mounts.py::test_shipped_weights_reach_the_goal_on_every_robot

# With ROS 2 sourced, its own rclpy is used; the community wheels must not shadow it.
ifdef AMENT_PREFIX_PATH
# Up to Ubuntu 24.04, the system's compiled packages need numpy 1.
NUMPY = "numpy<2; python_version<'3.13'"
else
ROS_EXTRA = ,ros
INTERFACES = .venv/interfaces
endif
# A conda environment has its own Python and rclpy, so nothing of a sourced ROS may leak in.
IN_CONDA = env -u PYTHONPATH -u LD_LIBRARY_PATH -u AMENT_PREFIX_PATH -u GZ_CONFIG_PATH -u ROS_DISTRO \
	"$(CONDA)" run $(if $(filter %/conda,$(CONDA)),--no-capture-output) -p
IN_GAZEBO = $(IN_CONDA) "$(CURDIR)/.gazebo"
# It has no ROS, which the tests would otherwise insist on in CI.
IN_OLDEST = env -u CI $(IN_CONDA) "$(CURDIR)/.oldest"

.PHONY: demo test test-environment gazebo test-gazebo test-oldest lint train FORCE

demo: .venv/ready
	.venv/bin/python -m memory_nav demo $(ARGS)

test-environment: .venv/ready $(INTERFACES)

test: test-environment
	OMP_NUM_THREADS=1 .venv/bin/python -m pytest --numprocesses=$(WORKERS) --dist=loadgroup $(ARGS)

train: .venv/ready
	.venv/bin/python -m memory_nav train $(ARGS)

gazebo: .gazebo/ready
	$(IN_GAZEBO) python -m memory_nav demo --world $(WORLD) --out runs/gazebo $(ARGS)

test-gazebo: .gazebo/ready
	$(IN_GAZEBO) python -m pytest -m gazebo test/harness/test_gazebo.py $(ARGS)

test-oldest: .oldest/ready
	$(IN_OLDEST) python -m pytest $(CORE_TESTS) $(ARGS)

lint: .venv/lint-tools
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

# Checked on every run. The file changes only when the environment is replaced.
.venv/pyvenv.cfg: FORCE
	@PYTHON="$(PYTHON)" CONDA="$(CONDA)" .ci/create-venv

.venv/ready: setup.py .venv/pyvenv.cfg
	.venv/bin/python -m pip install $(TORCH) $(NUMPY) --editable ".[test,export$(ROS_EXTRA)]"
	.venv/bin/python -m pip install --no-deps dnc==1.1.0
	touch $@

.venv/lint-tools: .venv/ready
	.venv/bin/python -m pip install --quiet --editable ".[lint]"
	touch $@

# The wheels lack some message types. Without a compiler and Python's headers, the tests that need them skip.
.venv/interfaces: .venv/ready test/interfaces/build $(wildcard test/interfaces/*/*/*.*)
	@headers="$$(.venv/bin/python -c "import sysconfig; print(sysconfig.get_path('include'))")"; \
	if command -v c++ >/dev/null && test -f "$$headers/Python.h"; then test/interfaces/build && touch $@; \
	else echo "c++ or $$headers/Python.h is missing, so the tests that need generated message types will skip."; fi

.gazebo/conda-meta:
	@test -n "$(CONDA)" || { echo "Gazebo comes from conda-forge. Install micromamba, mamba or conda, and run this again."; exit 2; }
	"$(CONDA)" create --yes -p "$(CURDIR)/.gazebo" --override-channels -c conda-forge $(GAZEBO_PACKAGES)

.gazebo/ready: setup.py | .gazebo/conda-meta
	$(IN_GAZEBO) python -m pip install --editable ".[ros,gazebo]" pytest matplotlib
	touch $@

.oldest/conda-meta:
	@test -n "$(CONDA)" || { echo "Python 3.10 comes from conda-forge. Install micromamba, mamba or conda."; exit 2; }
	"$(CONDA)" create --yes -p "$(CURDIR)/.oldest" --override-channels -c conda-forge $(OLDEST_PACKAGES)

.oldest/ready: setup.py | .oldest/conda-meta
	$(IN_OLDEST) python -m pip install --editable . pytest $(OLDEST_WHEELS)
	touch $@
