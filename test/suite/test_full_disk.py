"""Every file writer reports a full disk, which a file size limit simulates."""

import resource
from contextlib import contextmanager

import numpy as np
import pytest
from shape_fixtures import BOX, GROUND_TRUTH

from gesture_hmm.templates import write_templates
from recon3d.shape import Shape
from vv_cli.main import main
from vv_core.errors import InputError
from vv_core.recordings import write_recording
from vv_core.video import open_video_writer


@contextmanager
def limit_file_size(max_bytes):
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))


@pytest.mark.parametrize("name", ["a.npz", "a.ply"])
def test_shape_save_reports_path_and_leaves_no_file(tmp_path, name):
    shape = Shape(GROUND_TRUTH.astype("f4"), BOX, 0.5)
    with pytest.raises(OSError, match=name), limit_file_size(100):
        shape.save(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_write_templates_preserves_existing_file(tmp_path):
    path = tmp_path / "taught.json"
    path.write_text("original contents")
    with pytest.raises(OSError, match="taught.json"), limit_file_size(10):
        write_templates(path, {})
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "original contents"


def test_marker_command_leaves_no_file(tmp_path):
    with pytest.raises(SystemExit, match="page.pdf"), limit_file_size(100):
        main(["marker", str(tmp_path / "page.pdf")])
    assert not list(tmp_path.iterdir())


def test_write_recording_leaves_no_partial_frame(tmp_path, frames):
    with pytest.raises(OSError, match="000000.png"), limit_file_size(5000):
        write_recording(tmp_path, frames)
    assert not list((tmp_path / "depth").iterdir())


def test_video_writer_reports_incomplete_video(tmp_path):
    images = np.random.default_rng(0).integers(255, size=(20, 120, 160, 3), dtype="u1")
    with (
        pytest.raises(InputError, match="disk full"),
        limit_file_size(20000),
        open_video_writer(tmp_path / "a.mp4") as append_frame,
    ):
        for image in images:
            append_frame(image)
