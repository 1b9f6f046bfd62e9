import os
from pathlib import Path

import pytest

from vv_ros import dds

OLD_VARIABLE, NEW_VARIABLE = dds.DDS_PROFILE_VARIABLES


def select_profiles(monkeypatch, **environment):
    """Return the contents of the profiles that are selected in `environment`, by variable."""
    monkeypatch.setattr(os, "environ", environment)
    dds.select_dds_profile()
    names = [name for name in dds.DDS_PROFILE_VARIABLES if name in environment]
    return {name: Path(environment[name]).read_text() for name in names}


@pytest.mark.parametrize("exported", [{}, {OLD_VARIABLE: str(dds.NETWORK_PROFILE_PATH)}])
@pytest.mark.parametrize(
    ("distribution", "expected_variable"),
    [
        ("humble", OLD_VARIABLE),
        ("jazzy", OLD_VARIABLE),
        ("kilted", NEW_VARIABLE),
        ("lyrical", NEW_VARIABLE),
    ],
)
def test_only_the_variable_of_the_release_is_set(
    monkeypatch, exported, distribution, expected_variable
):
    profiles = select_profiles(monkeypatch, ROS_DISTRO=distribution, **exported)
    assert list(profiles) == [expected_variable]


def test_profile_or_transports_of_the_user_are_kept(monkeypatch, tmp_path):
    path = tmp_path / "profile.xml"
    path.write_text("<profiles/>")
    assert select_profiles(monkeypatch, **{NEW_VARIABLE: str(path)}) == {
        NEW_VARIABLE: "<profiles/>"
    }
    exported = {OLD_VARIABLE: str(dds.NETWORK_PROFILE_PATH)}
    assert not select_profiles(monkeypatch, FASTDDS_BUILTIN_TRANSPORTS="SHM", **exported)
    (profile,) = select_profiles(monkeypatch, ROS_LOCALHOST_ONLY="1", **exported).values()
    assert "127.0.0.1" in profile
