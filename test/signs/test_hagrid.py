import json

import pytest

from hand_signs.training.dataset import read_dataset
from vv_core.errors import InputError

RECORD = {"file": "a.jpg", "split": "test", "boxes": [[0.1, 0.2, 0.3, 0.4]], "labels": ["stop"]}


def read_lines(directory, *lines):
    text = "\r\n".join([json.dumps(RECORD), "", *lines])
    (directory / "annotations.jsonl").write_text(text, "utf-8-sig")
    return read_dataset("hagrid", directory, held_out=True).files


def test_blank_lines_are_skipped_and_an_image_may_have_no_box(tmp_path):
    first, second = read_lines(tmp_path, json.dumps(RECORD | {"boxes": [], "labels": []}))
    assert (first.boxes.tolist(), first.labels) == (RECORD["boxes"], ["stop"])
    assert second.boxes.shape == (0, 4)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('{"file": "b.jpg", "spl', "invalid annotation"),
        ("[1, 2]", "invalid annotation"),
        ('{"split": "test"}', "'labels' is missing"),
        (json.dumps(RECORD | {"labels": []}), "1 boxes but 0 labels"),
        (json.dumps(RECORD | {"labels": "stop"}), "list of strings"),
        (json.dumps(RECORD | {"boxes": [[10, 20, 30, 40]]}), "fractions"),
        (json.dumps(RECORD | {"boxes": [[0.1, 0.2]]}), "x0, y0, x1, y1"),
    ],
)
def test_malformed_line_is_named(tmp_path, line, expected):
    with pytest.raises(InputError, match=f"annotations.jsonl, line 3: .*{expected}"):
        read_lines(tmp_path, line)
