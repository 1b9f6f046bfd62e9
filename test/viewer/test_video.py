import cv2
import numpy as np
import pytest
from browser import open_page, requires_chromium

from vv_core.video import open_video_writer

ORANGE = (230, 120, 30)
PLAY_TO_END = """video => new Promise((resolve, reject) => {
    video.onended = () => resolve([video.videoWidth, video.videoHeight, video.duration]);
    video.onerror = () => reject(video.error.message);
    video.play().catch(reject);
})"""


@requires_chromium
def test_chromium_plays_video_to_its_last_frame(tmp_path):
    with open_video_writer(tmp_path / "out.mp4") as append_frame:
        for rgb in [(0, 0, 0)] * 10 + [ORANGE] * 5:
            append_frame(np.full((75, 101, 3), rgb, np.uint8))
    (tmp_path / "index.html").write_text('<video src="out.mp4" muted></video>')
    with open_page(200, 150) as page:
        page.goto((tmp_path / "index.html").as_uri())
        video = page.locator("video")
        assert video.evaluate(PLAY_TO_END) == pytest.approx([102, 76, 0.5], abs=0.01)
        screenshot = cv2.imdecode(np.frombuffer(video.screenshot(), "u1"), cv2.IMREAD_COLOR)
    assert screenshot[38, 51, ::-1].tolist() == pytest.approx(ORANGE, abs=6)
