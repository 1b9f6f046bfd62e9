"""Build with colcon (ament_python) or install with pip."""

from glob import glob

from setuptools import find_packages, setup

NAME = "vv_hand_pose"
NODES = """hand_pose hand_monitor head_pose gestures signs teleop demo_base manipulation
demo_robot ar_character recon demo_orbit objects demo_table player viewer"""
CUDA_REQUIREMENTS = ["torch>=2.9", "onnx"]
TRAIN_REQUIREMENTS = [*CUDA_REQUIREMENTS, "onnxscript", "safetensors"]
# The optional features. Their union is the extra `all`.
FEATURE_REQUIREMENTS = {
    "heic": ["pillow-heif>=1.1"],
    "manipulation": ["lxml>=4.9", "yourdfpy>=0.0.60"],
    "shapes": [
        "scikit-image>=0.22; python_version < '3.15'",
        "scikit-image>=0.27.0rc1; python_version >= '3.15'",  # Older releases have no wheel for it.
        "trimesh>=4.6",
    ],
    "video": ["av>=14"],
    "viewer": ["trimesh>=4.6", "viser>=1.1.1,<2", "websockets>=13"],
}
ALL_REQUIREMENTS = sorted(set().union(*FEATURE_REQUIREMENTS.values()))
OPEN3D_REQUIREMENTS = [
    "open3d-cpu>=0.19; platform_machine == 'x86_64'",
    "open3d>=0.18; platform_machine != 'x86_64'",
]
TEST_REQUIREMENTS = [*TRAIN_REQUIREMENTS, *ALL_REQUIREMENTS, "hypothesis", "playwright", "pytest"]

setup(
    name=NAME,
    version="0.3.0",
    description="Hands, heads, gestures, signs and shapes from any RGB-D camera, for ROS 2",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(
        include=["vv_*", "head_pose*", "gesture_hmm*", "hand_signs*", "recon3d*"]
    ),
    package_data={"": ["weights/*", "config/*", "data/*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", glob("launch/*.launch.py")),
        (f"share/{NAME}/config", glob("vv_ros/config/*") + glob("gesture_hmm/config/*")),
    ],
    install_requires=[
        "lz4",
        "mcap>=1.2",
        "numba>=0.59",
        "numpy>=1.26",
        "opencv-python-headless>=4.8",
        "openvino>=2025.1",
        "pillow>=11.3",
        "pyyaml",
        "rosbags>=0.11",
        "scipy>=1.11",
        "tqdm",
        "zstandard",
    ],
    extras_require={
        **FEATURE_REQUIREMENTS,
        "all": ALL_REQUIREMENTS,
        "cuda": CUDA_REQUIREMENTS,
        "open3d": OPEN3D_REQUIREMENTS,
        "train": [*TRAIN_REQUIREMENTS, *FEATURE_REQUIREMENTS["shapes"]],
        # `colcon test` uses pytest only if an extra of this name lists it.
        "test": TEST_REQUIREMENTS,
        "dev": [*TEST_REQUIREMENTS, "mujoco", "mypy", "pytest-xdist", "ruff", "types-PyYAML"],
        # For machines without ROS. Never install these over a sourced ROS.
        "ros-wheels": ["ros-jazzy-rclpy[fastrtps]==7.1.6", "ros-jazzy-common-interfaces==5.3.6"],
        "kilted-wheels": [
            "ros-kilted-rclpy[fastrtps]==9.1.2",
            "ros-kilted-common-interfaces==5.5.1",
        ],
    },
    entry_points={
        "console_scripts": [
            "vv = vv_cli.main:main",
            *(f"{name} = vv_launch.executable:main" for name in NODES.split()),
        ]
    },
)
