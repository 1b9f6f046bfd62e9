import json

import pytest
from gesture_fixtures import (
    POSES,
    append_gesture,
    make_trajectory,
    simulate_tracker_output,
    write_hand_lines,
)

from gesture_hmm.templates import get_templates_path, read_templates
from vv_cli.main import main
from vv_sim.trajectory import PALM_OUT


@pytest.fixture(autouse=True)
def isolated_data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))


def write_demonstration(directory, name, example_count=5):
    """Write a stroke's examples at increasing sizes and durations, and return the file's path."""
    trajectory = make_trajectory()
    for index in range(example_count):
        append_gesture(trajectory, name, size=0.15 + 0.03 * index, duration=1.4 + 0.2 * index)
    return write_hand_lines(directory / f"{name}.jsonl", simulate_tracker_output(trajectory))


def run_gestures(directory, capsys, trajectory, **tracker_options):
    """Run `vv run gestures` on `trajectory`, and return its parsed output lines."""
    capsys.readouterr()
    frames = simulate_tracker_output(trajectory, **tracker_options)
    main(["run", "gestures", write_hand_lines(directory / "run.jsonl", frames)])
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_taught_strokes_are_detected_for_other_hand_alongside_built_in_gestures(tmp_path, capsys):
    for name in ("zigzag", "hook"):
        main(["teach", name, write_demonstration(tmp_path, name)])
    assert "resembles" not in capsys.readouterr().err
    # The rectangle starts with the hook. letter_m is omitted: its arch and a pause match the hook.
    names = ["hook", "circle", "zigzag", "rectangle", "letter_b"]
    trajectory = make_trajectory()
    for name in names:
        append_gesture(trajectory, name, size=0.33, duration=3)
    records = run_gestures(tmp_path, capsys, trajectory, side="left", rate=15)
    assert [record["gesture"] for record in records] == names
    assert [record["command"] for record in records[:2]] == [None, "walk"]
    assert list(records[0]) == ["gesture", "command", "confidence", "start", "end", "stamp"]


def test_taught_held_pose_is_detected_once(tmp_path, capsys):
    demonstration = make_trajectory()
    for index in range(5):
        position = demonstration.position + (0.1 * (-1) ** index, 0, 0)
        demonstration.append_move(position, 0.7, finger_pose=POSES["pointing"], axes=PALM_OUT)
        demonstration.append_pause(2)
    path = write_hand_lines(tmp_path / "one.jsonl", simulate_tracker_output(demonstration))
    main(["teach", "one", "--held", path])
    trajectory = append_gesture(make_trajectory(), "pointing", duration=6)
    records = run_gestures(tmp_path, capsys, append_gesture(trajectory, "fist"))
    assert [record["gesture"] for record in records] == ["one", "fist"]


def test_teach_warns_of_conflicts_and_leaves_file_unchanged_on_error(tmp_path, capsys):
    main(["teach", "ring", write_demonstration(tmp_path, "circle")])
    assert "ring resembles circle" in capsys.readouterr().err
    zigzag_path = write_demonstration(tmp_path, "zigzag")
    main(["teach", "z", zigzag_path])
    main(["teach", "zed", zigzag_path])
    assert "zed resembles z," in capsys.readouterr().err

    templates_path = get_templates_path("")
    original_content = templates_path.read_bytes()
    for arguments, expected_error in [
        (["z", zigzag_path], "--replace"),
        (["fist", zigzag_path], "built in"),
        (["a b", zigzag_path], "letters"),
        (["few", write_demonstration(tmp_path, "hook", 3)], "found 3 similar"),
    ]:
        with pytest.raises(SystemExit, match=expected_error):
            main(["teach", *arguments])
    assert templates_path.read_bytes() == original_content

    main(["teach", "z", write_demonstration(tmp_path, "hook"), "--replace"])
    assert list(read_templates(templates_path)) == ["ring", "z", "zed"]

    for content, expected_error in [
        (original_content[:-9], "is corrupt"),
        (b'{"format_version": 2}', "newer release"),
    ]:
        templates_path.write_bytes(content)
        with pytest.raises(SystemExit, match=expected_error):
            main(["teach", "new", zigzag_path])
        assert templates_path.read_bytes() == content


def test_templates_file_of_format_version_1_loads(tmp_path, capsys):
    trajectory = append_gesture(make_trajectory(), "zigzag")
    times, hands = zip(*simulate_tracker_output(trajectory, viewpoint="worn")[40:], strict=True)
    joints = [(hand.joints[:, [0, 2, 1]] * (1, 1, -1)).tolist() for hand in hands]
    example = {"side": "right", "held": False, "times": times, "joints": joints}
    templates_path = get_templates_path("")
    templates_path.parent.mkdir()
    templates_path.write_text(json.dumps({"format_version": 1, "gestures": {"é": [example]}}))
    assert [record["gesture"] for record in run_gestures(tmp_path, capsys, trajectory)] == ["é"]


def test_invalid_input_line_is_reported_by_number(tmp_path):
    path = tmp_path / "hands.jsonl"
    path.write_text('{"stamp": 0, "hands": []}\n\n{"stamp": 1}\n')
    with pytest.raises(SystemExit, match="line 3 of .*hands"):
        main(["run", "gestures", str(path)])
