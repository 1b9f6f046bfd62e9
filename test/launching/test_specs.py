import re
import shutil
import subprocess
import sys
from dataclasses import asdict
from pkgutil import resolve_name

import pytest
from helpers import REPOSITORY_ROOT

from vv_core.errors import InputError
from vv_hand_pose.settings import HandSettings
from vv_launch.cameras import CAMERA_DRIVERS, get_launch_arguments
from vv_launch.executable import EXECUTABLES
from vv_launch.specs import LAUNCH_SPECS

# The argument that sets the hand node's `max_hands`, by launch file.
MAX_HANDS_ARGUMENTS = {
    "gestures": "max_hands",
    "teleop": "hands.max_hands",
    "ar": "hands.max_hands",
}


def make_nodes(launch_name, arguments=""):
    """Return the nodes by executable, given space-separated `name:=value` arguments."""
    spec = LAUNCH_SPECS[launch_name]
    values = spec.resolve_arguments(dict(text.split(":=") for text in arguments.split()))
    return {node.executable: node for node in spec.make_nodes(values)}


def test_each_spec_has_a_launch_file():
    paths = {
        path.name.removesuffix(".launch.py"): path for path in REPOSITORY_ROOT.glob("launch/*.py")
    }
    assert set(paths) == set(LAUNCH_SPECS)
    for name, path in paths.items():
        assert f'make_launch_description("{name}")' in path.read_text()


def test_each_executable_has_a_node_class_and_a_console_script():
    assert all(callable(resolve_name(class_path)) for class_path in EXECUTABLES.values())
    setup_source = (REPOSITORY_ROOT / "setup.py").read_text()
    assert re.search('NODES = """([^"]+)', setup_source)[1].split() == list(EXECUTABLES)


@pytest.mark.parametrize("camera", CAMERA_DRIVERS)
def test_camera_argument_remaps_image_topics_in_every_launch_file(camera):
    expected = CAMERA_DRIVERS[camera].get_argument_values()
    for name in LAUNCH_SPECS:
        image_topics = [
            (stream_type, topic)
            for node in make_nodes(name, f"camera:={camera}").values()
            for stream_type in ("depth", "color")
            if (topic := node.remappings.get(f"{stream_type}/image"))
            and not topic.startswith(("demo_orbit/", "demo_table/"))
        ]
        assert image_topics
        assert all(topic == expected[stream_type] for stream_type, topic in image_topics)


@pytest.mark.parametrize("camera", CAMERA_DRIVERS)
def test_get_launch_arguments_identifies_driver_by_topics(camera):
    values = CAMERA_DRIVERS[camera].get_argument_values()
    arguments = get_launch_arguments(values["depth"], values["color"], values["frame"])
    assert arguments == [f"camera:={camera}"]


def test_gazebo_arguments_name_the_optical_frame_of_the_results():
    topics = "/rgbd_camera/depth_image", "/rgbd_camera/image"
    assert get_launch_arguments(*topics, "rgbd_camera/link/rgbd_camera") == ["camera:=gazebo"]
    assert get_launch_arguments(*topics, "head") == ["camera:=gazebo", "frame:=head_optical"]


def test_explicit_arguments_override_camera_defaults():
    recon = make_nodes("recon", "camera:=gazebo color:=/c/i compressed:=true")["recon"]
    assert recon.remappings == {
        "depth/image": "/rgbd_camera/depth_image/compressedDepth",
        "depth/camera_info": "/rgbd_camera/camera_info",
        "color/image": "/c/i/compressed",
        "color/camera_info": "/c/camera_info",
        "mask/image": "mask/image",
        "camera_pose": "camera_pose",
    }
    for override, expected in (("", True), ("use_sim_time:=false", False)):
        (node,) = make_nodes("heads", f"camera:=gazebo {override}").values()
        assert node.parameters["use_sim_time"] is expected


def test_camera_replaces_demo_player():
    assert "player" in make_nodes("demo")
    assert "player" not in make_nodes("demo", "camera:=oak")


@pytest.mark.parametrize("arguments", ["", "depth:=/camera/camera/depth/image_rect_raw"])
def test_demo_player_publishes_only_in_its_own_namespace(arguments):
    nodes = make_nodes("demo", arguments)
    topics = [nodes["player"].remappings[name] for name in ("depth/image", "color/image")]
    assert all(topic.startswith("demo_camera/") for topic in topics)
    assert {nodes[name].remappings["depth/image"] for name in ("hand_pose", "viewer")} == {
        topics[0]
    }


def test_unknown_camera_is_rejected():
    with pytest.raises(InputError, match="choose from realsense"):
        make_nodes("hands", "camera:=RealSense")


def test_all_separates_parameters_and_omits_teleop_by_default():
    nodes = make_nodes("all", "recon.threshold:=0.3 viewpoint:=worn")
    assert list(nodes) == ["hand_pose", "head_pose", "gestures", "signs", "recon", "ar_character"]
    assert nodes["recon"].parameters["threshold"] == 0.3
    assert nodes["gestures"].parameters["threshold"] != 0.3
    assert "objects" not in nodes
    objects = make_nodes("all", "objects:=true objects.period:=2.5")["objects"]
    assert objects.parameters["period"] == 2.5
    teleop = make_nodes("all", "teleop:=true viewpoint:=worn")["teleop"]
    assert teleop.parameters["viewpoint"] == "worn"


def test_arguments_become_typed_parameters_and_remappings():
    arguments = "depth:=/cam/depth/image_raw views:=9 smoothing:=False weights:=1"
    (node,) = make_nodes("hands", arguments).values()
    assert [node.parameters[name] for name in ("views", "smoothing", "weights")] == [9, False, "1"]
    assert node.remappings["depth/camera_info"] == "/cam/depth/camera_info"


@pytest.mark.parametrize("launch_name", MAX_HANDS_ARGUMENTS)
def test_every_hand_parameter_is_a_launch_argument(launch_name):
    nodes = make_nodes(
        launch_name,
        "device:=cpu views:=9 selection:=fixed tracking:=false smoothing:=false "
        "adaptive:=false fitting:=false "
        f"hands.threads:=3 hands.weights:=/hand_models {MAX_HANDS_ARGUMENTS[launch_name]}:=1",
    )
    parameters = nodes["hand_pose"].parameters
    assert {name: parameters[name] for name in asdict(HandSettings())} == {
        "device": "cpu",
        "threads": 3,
        "weights": "/hand_models",
        "views": 9,
        "selection": "fixed",
        "max_hands": 1,
        "tracking": False,
        "smoothing": False,
        "adaptive": False,
        "fitting": False,
    }
    assert nodes["gestures"] == make_nodes(launch_name, "device:=cpu")["gestures"]
    with pytest.raises(InputError, match="views is 26"):
        make_nodes(launch_name, "views:=26")


@pytest.mark.parametrize("launch_name", MAX_HANDS_ARGUMENTS)
def test_unprefixed_weights_and_threads_apply_only_to_gesture_node(launch_name):
    nodes = make_nodes(launch_name, "weights:=/gesture_models threads:=2")
    assert nodes["gestures"].parameters["weights"] == "/gesture_models"
    assert nodes["gestures"].parameters["threads"] == 2
    assert nodes["hand_pose"] == make_nodes("hands")["hand_pose"]


@pytest.mark.parametrize("launch_name", ["teleop", "ar"])
def test_unprefixed_max_hands_applies_only_to_sign_node(launch_name):
    assert make_nodes(launch_name, "input:=signs")["signs"].parameters["max_hands"] == 4
    signs = make_nodes(launch_name, "input:=signs max_hands:=7 weights:=/sign_models")["signs"]
    assert (signs.parameters["max_hands"], signs.parameters["weights"]) == (7, "/sign_models")
    assert make_nodes(launch_name, "max_hands:=7")["hand_pose"].parameters["max_hands"] == 2


def test_player_starts_viewer_and_rviz_on_request(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: f"/usr/bin/{name}")
    assert list(make_nodes("player")) == ["player"]
    nodes = make_nodes("player", "viewer:=true port:=9000 rviz:=true depth:=cam/image")
    assert list(nodes) == ["player", "viewer", "rviz2"]
    assert nodes["viewer"].parameters["port"] == 9000
    assert nodes["viewer"].remappings["depth/image"] == "cam/image"
    assert nodes["player"].parameters["frame"] == ""  # The recorded frame is kept.
    assert nodes["rviz2"].arguments[-2:] == ("-f", "camera_depth_optical_frame")
    nodes = make_nodes("player", "rviz:=true frame:=custom")
    assert nodes["player"].parameters["frame"] == nodes["rviz2"].arguments[-1] == "custom"


def test_rviz_argument_is_rejected_without_rviz2(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    with pytest.raises(InputError, match="rviz2 is not installed"):
        make_nodes("player", "rviz:=true")


def test_demo_runs_each_node_in_one_of_three_processes():
    spec = LAUNCH_SPECS["demo"]
    overrides = {"signs": "true", "rviz": "false", "namespace": "cell"}
    processes = spec.make_processes("demo", overrides)
    assert [process.arguments for process in processes] == [
        ("up", "demo", "signs:=true", "rviz:=false", "--group", group)
        for group in ("camera", "tracking", "scene")
    ]
    grouped = [name for executables in spec.process_groups.values() for name in executables]
    nodes = spec.make_nodes(spec.resolve_arguments(overrides))
    assert sorted(grouped) == sorted(node.executable for node in nodes)


def test_process_groups_without_nodes_are_not_started():
    overrides = {"camera": "oak", "recon": "false", "viewer": "false", "rviz": "false"}
    (process,) = LAUNCH_SPECS["demo"].make_processes("demo", overrides)
    assert process.process_name == "tracking"


def test_other_launch_files_start_one_process_per_node_unless_one_process_is_set():
    spec = LAUNCH_SPECS["gestures"]
    processes = spec.make_processes("gestures", {})
    assert [process.executable for process in processes] == ["hand_pose", "gestures"]
    (process,) = spec.make_processes("gestures", {"one_process": "true"})
    assert process.arguments == ("up", "gestures", "one_process:=true")


def test_only_demo_restricts_dds_to_localhost():
    assert [name for name, spec in LAUNCH_SPECS.items() if spec.get_environment()] == ["demo"]


def test_viewer_binds_to_loopback_by_default():
    assert {spec.resolve_arguments({})["host"] for spec in LAUNCH_SPECS.values()} == {"127.0.0.1"}


def test_specs_import_only_standard_library():
    command = [sys.executable, "-S", "-c", "import vv_launch.specs"]
    subprocess.run(command, cwd=REPOSITORY_ROOT, check=True)
