import json

import pytest

from gesture_hmm.sources import read_hand_frames
from vv_core.errors import InputError


def read_line(directory, stamp, side):
    path = directory / "hands.jsonl"
    path.write_text(json.dumps({"stamp": stamp, "hands": [{"side": side, "joints": [0] * 63}]}))
    return next(read_hand_frames(str(path), None))


def test_side_may_have_any_case(tmp_path):
    assert read_line(tmp_path, 0.5, "Left").hands[0].side == "left"


@pytest.mark.parametrize(
    ("stamp", "side", "expected"), [(float("nan"), "left", "stamp is nan"), (0, "L", "side is")]
)
def test_invalid_value_is_named_with_its_line(tmp_path, stamp, side, expected):
    with pytest.raises(InputError, match=f"line 1 of .*{expected}"):
        read_line(tmp_path, stamp, side)
