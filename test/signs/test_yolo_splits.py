import pytest

from hand_signs.training.dataset import read_dataset
from vv_core.errors import InputError


@pytest.fixture
def directory(tmp_path):
    """A dataset with one labeled image in each of the directories a, b and valid."""
    for name in ("a", "b", "valid"):
        for file in (f"{name}/images/{name}.jpg", f"{name}/labels/{name}.txt"):
            (tmp_path / file).parent.mkdir(parents=True)
            (tmp_path / file).write_text("0 0.5 0.5 0.2 0.2")
    (tmp_path / "list.txt").write_text("\ufeff./b/images/b.jpg\r\n\r\n")
    return tmp_path


def read_split(directory, keys, held_out):
    (directory / "data.yaml").write_text(f"names: [stop]\n{keys}")
    files = read_dataset("yolo", directory, held_out=held_out).files
    assert all(file.labels == ["stop"] for file in files)
    return [file.path.stem for file in files]


@pytest.mark.parametrize(
    ("keys", "expected_training", "expected_held_out"),
    [
        ("", ["a", "b"], ["valid"]),
        ("train: a/images\nval: b/images\ntest:", ["a"], ["b"]),
        ("train: ../a/images\nval: ../b/images\ntest: ../test/images", ["a"], ["b"]),
        ("path: /elsewhere\ntrain: [a, b, valid]\nval: list.txt", ["a", "valid"], ["b"]),
        ("val: a\\images", ["b", "valid"], ["a"]),
    ],
)
def test_data_yaml_defines_the_splits(directory, keys, expected_training, expected_held_out):
    assert read_split(directory, keys, held_out=False) == expected_training
    assert read_split(directory, keys, held_out=True) == expected_held_out


@pytest.mark.parametrize(
    ("keys", "expected_error"),
    [("train: a\nval: c", "val is 'c', which does not"), ("train: a\nval: a", "also in its val")],
)
def test_unusable_split_is_an_error(directory, keys, expected_error):
    with pytest.raises(InputError, match=expected_error):
        read_split(directory, keys, held_out=False)
