import subprocess
import sys

import pytest

from vv_control.commands import read_commands, read_sign_commands
from vv_core.errors import InputError


def test_one_file_maps_gestures_and_signs(tmp_path):
    path = tmp_path / "commands.yaml"
    path.write_text("fist: off\nsigns:\n  ok: walk\n")
    assert read_commands(str(path), ["fist"]) == {"fist": "off"}
    assert read_sign_commands(str(path), ["ok"]) == {"ok": "walk"}
    with pytest.raises(InputError, match="'ok'; choose from like"):
        read_sign_commands(str(path), ["like"])


@pytest.mark.parametrize("spelling", ["off", "Off", "OFF", "false", "False", "no", "'off '"])
def test_spellings_of_on_and_off_are_normalized(tmp_path, spelling):
    path = tmp_path / "commands.yaml"
    path.write_text(f"signs:\n  palm: true\n  stop: {spelling}\n")
    assert read_sign_commands(str(path), ["palm", "stop"]) == {"palm": "on", "stop": "off"}


def test_default_map_is_refused_for_sign_classes_that_can_arm_but_not_stop():
    assert read_sign_commands("", ["palm", "stop", "mine"]) == {"palm": "on", "stop": "off"}
    with pytest.raises(InputError, match=r"no way to stop.*one of palm, mine"):
        read_sign_commands("", ["palm", "mine"])


@pytest.mark.parametrize(
    ("modules", "forbidden_packages"),
    [
        ("hand_signs.node", {"gesture_hmm"}),
        ("vv_control.teleop.node, vv_control.ar.node", {"gesture_hmm", "hand_signs"}),
        ("vv_control.settings", {"numpy", "yaml"}),
    ],
)
def test_modules_do_not_import_forbidden_packages(modules, forbidden_packages):
    code = f"import sys, {modules}; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "vv_control" in imported
    assert forbidden_packages.isdisjoint(imported)
