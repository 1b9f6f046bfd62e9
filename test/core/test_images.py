import sys

import numpy as np
import pytest
from helpers import make_image_message
from PIL import ExifTags, Image
from pillow_heif import from_pillow

from vv_core.errors import InputError
from vv_core.frames import color_from_image
from vv_core.images import open_pictures

RGB = (200, 100, 30)


def test_directory_includes_phone_formats_upright_and_names_unsupported_images(tmp_path, caplog):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # A quarter turn.
    image = Image.new("RGB", (96, 64), RGB)
    for name, image_format in [("2.avif", "AVIF"), ("3.jfif", "JPEG")]:
        image.save(tmp_path / name, image_format, exif=exif.tobytes())
    from_pillow(image).save(tmp_path / "1.HEIC", exif=exif.tobytes())
    (tmp_path / "4.svg").touch()
    frames = list(open_pictures(tmp_path))
    assert [frame.file for frame in frames] == ["1.HEIC", "2.avif", "3.jfif"]
    for frame in frames:
        assert frame.rgb.shape == (96, 64, 3)
        assert np.allclose(frame.rgb, RGB, atol=5)
    assert "such as 4.svg" in caplog.text


def test_heic_file_names_its_missing_extra(tmp_path, monkeypatch):
    from_pillow(Image.new("RGB", (96, 64), RGB)).save(tmp_path / "1.heic")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(InputError, match=r"1\.heic is a HEIF image.*\[heic\]"):
        open_pictures(tmp_path / "1.heic")


@pytest.mark.parametrize("pattern", ["rggb", "bggr", "gbrg", "grbg"])
def test_color_from_image_demosaics_bayer_patterns(pattern):
    tile = np.array([RGB["rgb".index(channel)] for channel in pattern], np.uint8).reshape(2, 2)
    image = make_image_message(np.tile(tile, (4, 4)), f"bayer_{pattern}8")
    assert (color_from_image(image) == RGB).all()


def test_color_from_image_reads_8uc3_as_bgr():
    image = make_image_message(np.array([RGB[::-1]], np.uint8), "8UC3")
    image.width = 1
    assert color_from_image(image).tolist() == [[list(RGB)]]
