"""Reading URDF."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vv_control.manipulation import Retargeter, Robot
from vv_control.manipulation.arm import find_end_effector
from vv_control.manipulation.presets import PRESETS, resolve_tips
from vv_core.errors import InputError
from vv_sim.robots import UrdfBuilder, X, Z, make_hand_models

URDF, TIPS = make_hand_models()["pivoting gripper"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("</robot>", "", "invalid XML"),
        (URDF, "", "robot.urdf"),
        (URDF, "<sdf/>", "must be <robot>"),
        ("</robot>", "<xacro:arm/></robot>", "xacro macro; expand it"),
        ('upper="0.8"', 'upper="${pi/4}"', r"'jaw' has the xacro expression \$\{pi/4\}"),
        ('upper="0.8"', 'upper="0,8"', "'jaw' has upper='0,8'"),
        ('upper="0.8"', 'upper="-1"', "'jaw' has the lower limit"),
        ('xyz="0 0 0.08"', 'xyz="0 nan 0.08"', "'jaw_tip' has xyz"),
        ('<axis xyz="1 0 0"', '<axis xyz="0 0 0"', "'jaw' has the axis"),
        ("<limit ", "<unused ", "'jaw' has no <limit>"),
        ('<parent link="jaw_link" />', "", "'jaw_tip' has no parent"),
        ('<parent link="jaw_link"', '<parent link="jam_link"', "'jam_link'.* jaw_link"),
        ('<parent link="base_link"', '<parent link="jaw_tip_link"', "kinematic loop"),
        ('mimic joint="jaw"', 'mimic joint="motor"', "mimics 'motor'"),
        ('mimic joint="jaw"', 'mimic joint="other_jaw"', "cycle of mimic joints"),
        ('type="revolute"', 'type="planar"', "the type 'planar'"),
        ("</robot>", '<link name="stray"/></robot>', "root links.*stray"),
        ("</robot>", '<link name="jaw_link"/></robot>', "'jaw_link' twice"),
    ],
)
def test_invalid_urdf_error_names_the_cause(old, new, expected):
    assert old in URDF
    with pytest.raises(InputError, match=expected):
        Retargeter(Robot(URDF.replace(old, new), "robot.urdf"), TIPS)


@pytest.mark.parametrize(
    ("tips", "expected"),
    [
        ("jaw_tip_link,other_jaw_tip", "'other_jaw_tip'.*other_jaw_tip_link"),
        ("jaw_tip_link", "2 to 5"),
        ("jaw_tip_link,jaw_tip_link", "different"),
        ("jaw_link,jaw_tip_link", "ancestor"),
        ("", "allegro, leap"),
        ("shadow", "'thtip'"),
    ],
)
def test_invalid_tips_error_names_the_cause(tips, expected):
    with pytest.raises(InputError, match=expected):
        Retargeter(Robot(URDF), tips)


@given(st.integers(0, len(URDF)), st.integers(0, 30), st.text('<>/="$ 0.-ex', max_size=4))
def test_edited_urdf_loads_or_raises_input_error(start, length, text):
    try:
        retargeter = Retargeter(Robot(URDF[:start] + text + URDF[start + length :]), TIPS)
    except InputError as error:
        assert str(error)
    else:
        assert "jaw" in retargeter.joint_names


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_users_save_them_load(tmp_path, encoding):
    extras = """<!-- é ${comment} --><link name="base_link"><visual><geometry>
        <mesh filename="$(find robot)/missing.stl"/></geometry></visual></link>
        <gazebo><sensor:camera/></gazebo>"""
    text = URDF.replace('<link name="base_link" />', extras)
    text = text.replace("<robot ", '<robot xmlns:xacro="http://www.ros.org/wiki/xacro" ')
    path = tmp_path / "robot.urdf"
    path.write_text(f'<?xml version="1.0"?>\n{text}', encoding, newline="\r\n")
    assert Retargeter(path, TIPS).joint_names == ["jaw"]


def test_chained_mimic_joints_move_and_limit_their_source():
    builder = UrdfBuilder()
    builder.add_joint("motor", "base_link", 0 * Z, Z, (0, 2))
    first = builder.add_joint("first", "base_link", 0 * Z, Z, (-0.5, 0), mimic=("motor", -0.5))
    second = builder.add_joint("second", first, X, Z, (0, 0), mimic=("first", 4.0))
    mechanism = Robot(builder.to_xml()).make_mechanism("base_link", [second])
    assert mechanism.joint_names == ["motor"]
    assert (mechanism.tree.upper_limits, mechanism.velocity_limits) == (1, 3)
    pose = mechanism.compute_poses(np.array([0.4]))[-1]
    assert np.arctan2(pose[1, 0], pose[0, 0]) == pytest.approx(-1.0)


def test_preset_takes_a_prefix_and_starts_beside_the_thumb():
    builder = UrdfBuilder()
    tips = builder.add_hand(finger_count=4)
    urdf, expected = builder.to_xml(), []
    for old, new in zip(tips, np.array(PRESETS["allegro"])[[0, 3, 2, 1]], strict=True):
        urdf = urdf.replace(old, f"left_{new}")
        expected.append(f"left_{new}")
    assert resolve_tips(Robot(urdf), "allegro:left_") == expected


def test_end_effector_is_the_palm_or_the_tool_and_two_arms_are_ambiguous():
    builder = UrdfBuilder()
    tool = builder.add_joint("tool", builder.add_arm(), Z)
    assert find_end_effector(Robot(builder.to_xml())) == tool
    builder.add_hand(tool)
    assert find_end_effector(Robot(builder.to_xml())) == "palm_link"
    builder.add_arm(prefix="second_")
    with pytest.raises(InputError, match="several arms"):
        find_end_effector(Robot(builder.to_xml()))
