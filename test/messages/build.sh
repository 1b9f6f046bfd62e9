#!/usr/bin/env bash
# Build the test-only control_msgs, moveit_msgs, tf2_msgs and vision_msgs, and install them into a
# virtual environment that has the rclpy wheels. None is on PyPI. These definitions contain only
# what the tests need and would shadow the real packages, so COLCON_IGNORE hides them from colcon.
#
# Usage: build.sh VENV
# Requires cmake, a C++ compiler and Python's headers.
set -euo pipefail

if [[ -n "${ROS_DISTRO:-}" ]]; then
  echo "ROS_DISTRO is $ROS_DISTRO; install its own message packages instead" >&2
  exit 1
fi

target_venv=$(realpath "${1:?usage: build.sh VENV}")
source_directory=$(dirname "$(realpath "$0")")
work_directory=$(mktemp -d)
trap 'rm -rf "$work_directory"' EXIT

# The generators need an older empy and patched CMake files, so they get a temporary environment.
# Its ROS packages are constrained to the target's versions, which the built libraries link to.
build_venv=$work_directory/venv
"$target_venv/bin/python" -m venv "$build_venv"
"$target_venv/bin/python" -m pip freeze | grep -E '^(ros-|numpy==)' >"$work_directory/constraints.txt"
"$build_venv/bin/pip" install --quiet --constraint "$work_directory/constraints.txt" \
  catkin_pkg empy==3.3.4 numpy 'ros-jazzy-rclpy[fastrtps]' ros-jazzy-common-interfaces \
  ros-jazzy-{ament-package,python-cmake-module,rosidl-core-generators,rosidl-default-generators} \
  ros-jazzy-ament-cmake{,-gmock,-gtest,-include-directories,-pytest,-python,-ros}

# The wheels' CMake files contain the Python paths of the machine that built them.
python=$build_venv/bin/python
python_include=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')
numpy_include=$("$python" -c 'import numpy; print(numpy.get_include())')
find "$build_venv/share" -name '*.cmake' -exec sed -i -E \
  -e "s#/opt/python/cp[^/]+/lib/[^;\"]+/numpy/_?core/include#$numpy_include#g" \
  -e "s#/opt/python/cp[^/]+/include/python[0-9.]+#$python_include#g" {} +

export AMENT_PREFIX_PATH=$build_venv CMAKE_PREFIX_PATH=$build_venv PATH=$build_venv/bin:$PATH
for package in control_msgs moveit_msgs tf2_msgs vision_msgs; do
  build_directory=$work_directory/$package
  log_file=$work_directory/$package.log
  {
    cmake -S "$source_directory/$package" -B "$build_directory" -DBUILD_TESTING=OFF \
      -DCMAKE_INSTALL_PREFIX="$target_venv" -DPython3_EXECUTABLE="$python" &&
      cmake --build "$build_directory" --parallel "$(nproc)" &&
      cmake --install "$build_directory"
  } >"$log_file" 2>&1 || {
    cat "$log_file" >&2
    exit 1
  }
done
