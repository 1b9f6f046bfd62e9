# Every target installs its own dependencies. rclpy comes from the sourced ROS 2, or else from wheels.
ifdef ROS_DISTRO
# ROS's modules are built for the system's Python, so override pyenv's .python-version.
PYTHON ?= env PYENV_VERSION=system python3
VENV := .venv-$(ROS_DISTRO)
VENV_OPTIONS := --system-site-packages
# ROS's modules are built for the system's numpy, so use the same major version.
RUNTIME_REQUIREMENTS := -e '.[all]' colcon-common-extensions \
	$(shell $(PYTHON) -c "import numpy; print('\"numpy<2\"' * (numpy.__version__ < '2'))")
else
PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
VENV := .venv
RUNTIME_REQUIREMENTS := -e '.[ros-wheels,all]'
# Three message packages have no wheels. Without cmake and a compiler, their tests are skipped.
TEST_MESSAGES := $(if $(and $(shell command -v cmake),$(shell command -v c++)),$(VENV)/.messages)
endif
BIN := $(VENV)/bin
SOURCE_ARGUMENT := $(if $(SOURCE),source:="$$SOURCE")

.PHONY: setup setup-train demo test test-kilted test-wheel lint bench bench-manipulation

setup: $(VENV)/.runtime
setup-train: $(VENV)/.dev

$(VENV)/.runtime: setup.py
	$(PYTHON) -m venv $(VENV_OPTIONS) $(VENV)
	touch $(VENV)/COLCON_IGNORE
	$(BIN)/pip install --quiet $(RUNTIME_REQUIREMENTS)
	$(if $(ROS_DISTRO),,$(BIN)/vv compile)
	touch $@

$(VENV)/.dev: $(VENV)/.runtime
	$(BIN)/pip install --quiet $(RUNTIME_REQUIREMENTS) -e '.[dev,open3d]'
	touch $@

$(VENV)/.messages: $(VENV)/.dev $(shell find test/messages -type f)
	test/messages/build.sh $(VENV)
	touch $@

# This MediaPipe release bundles its models, and requires an older Python.
.venv-mediapipe/.ready:
	PYENV_VERSION=3.12 python3.12 -m venv $(@D)
	touch $(@D)/COLCON_IGNORE
	$(@D)/bin/pip install --quiet mediapipe==0.10.14
	touch $@

# dex-retargeting requires Python below 3.13, and omits two of its dependencies.
.venv-dex-retargeting/.ready:
	PYENV_VERSION=3.12 python3.12 -m venv $(@D)
	touch $(@D)/COLCON_IGNORE
	$(@D)/bin/pip install --quiet dex-retargeting==0.5.0 six torch
	touch $@

demo: setup
ifdef ROS_DISTRO
	$(BIN)/python -m colcon build --paths .
	. install/local_setup.sh && install/vv_hand_pose/lib/vv_hand_pose/vv compile && \
		ros2 launch vv_hand_pose demo.launch.py $(SOURCE_ARGUMENT) $(ARGS)
else
	$(BIN)/vv up demo $(SOURCE_ARGUMENT) $(ARGS)
endif

test: setup-train $(TEST_MESSAGES)
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile --ignore test/ros
	$(BIN)/python -m pytest -n 2 test/ros -m 'not timed'
	$(BIN)/python -m pytest test/ros -m timed

.venv-kilted/.ready: setup.py
	$(PYTHON) -m venv $(@D)
	touch $(@D)/COLCON_IGNORE
	$(@D)/bin/pip install --quiet --no-compile -e '.[kilted-wheels,all]' \
		hypothesis playwright pytest pytest-xdist
	touch $@

# Run the ROS tests on the Kilted wheels. Those that need a package without a wheel are skipped.
test-kilted: .venv-kilted/.ready
	$(if $(ROS_DISTRO),$(error ROS_DISTRO is $(ROS_DISTRO); run this target without a sourced ROS))
	.venv-kilted/bin/python -m pytest -n 2 test/ros -m 'not timed'
	.venv-kilted/bin/python -m pytest test/ros -m timed

# Test the wheel in the oldest supported environment: Python 3.10, numpy 1.26, no extras, no checkout.
test-wheel:
	set -e; work_dir=$$(mktemp -d); trap 'rm -rf "$$work_dir"' EXIT; \
	mkdir "$$work_dir/source"; git ls-files -z | xargs -0 cp --parents -t "$$work_dir/source"; \
	cd "$$work_dir"; PYENV_VERSION=3.10 python3.10 -m venv env; \
	env/bin/pip wheel --quiet --no-deps ./source; \
	env/bin/pip install --quiet --no-compile ./*.whl 'numpy==1.26.*'; rm -r source; \
	env/bin/vv compile; env/bin/vv simulate person --frames 3; \
	test "$$(env/bin/vv run hands person | grep -c '"side": "left"')" = 3; \
	for method in heads gestures; do env/bin/vv run $$method person >/dev/null; done; \
	env/bin/vv run signs "$(CURDIR)/docs/head_angles.png" >/dev/null

lint: setup-train
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: setup-train .venv-mediapipe/.ready
	$(BIN)/python benchmarks/speed.py hands .venv-mediapipe/bin/python $(if $(SOURCE),"$$SOURCE")
	$(BIN)/python benchmarks/speed.py heads .venv-mediapipe/bin/python
	$(BIN)/python benchmarks/signs.py .venv-mediapipe/bin/python
	$(BIN)/python benchmarks/shapes.py
	$(BIN)/python benchmarks/through_ros.py
	$(BIN)/python benchmarks/teleop.py latency
	$(BIN)/python benchmarks/load.py
	$(BIN)/python benchmarks/interfaces.py
	$(BIN)/python benchmarks/gestures.py
	$(BIN)/python benchmarks/arm.py latency
	$(BIN)/python benchmarks/arm.py limits

# DATA has the real recordings in hands/, and the URDFs of dex-urdf in robots/.
DATA ?= ../shared/data
bench-manipulation: setup-train .venv-dex-retargeting/.ready
	$(BIN)/python benchmarks/retargeting.py "$(DATA)" .venv-dex-retargeting/bin/python
	$(BIN)/python benchmarks/arm.py accuracy "$(DATA)/robots/ur5e/ur5e.urdf"
	$(BIN)/python benchmarks/arm.py signs "$(DATA)"
