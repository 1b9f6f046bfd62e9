"""Time the sign detector and tracker against hand detection by MediaPipe Hands, on one core.

Usage: signs.py MEDIAPIPE_PYTHON [IMAGES]. Without IMAGES, simulated people are rendered.
"""

import sys
import time
from collections import defaultdict
from itertools import islice

import cv2
import numpy as np
from PIL import Image, ImageOps
from speed import ROUND_COUNT, pin_to_one_core, start_mediapipe

from hand_signs import SignTracker, open_pictures
from vv_sim.signing import SIGNS, Signer

REFERENCE_SIZE = (640, 480)
IMAGE_SIZES = [REFERENCE_SIZE, (320, 240), (1280, 720), (1920, 1080)]
MAX_IMAGE_COUNT = 200
IMAGES_PER_SIGN = 5
HAND_SIZE = 110  # Pixels.
FRAME_RATE = 30  # Hz.
CLIP_FRAME_COUNT = 16  # The first frame of a clip acquires the hand, and is not timed.
CLIP_SHIFT = 3  # Pixels per frame.


def read_images(path: str) -> list[np.ndarray]:
    """Read RGB images, and letterbox them to REFERENCE_SIZE."""
    return [
        np.array(ImageOps.pad(Image.fromarray(frame.rgb), REFERENCE_SIZE))
        for frame in islice(open_pictures(path), MAX_IMAGE_COUNT)
    ]


def render_images() -> list[np.ndarray]:
    """Render RGB images of simulated people who show each sign."""
    rng = np.random.default_rng(0)
    width, height = REFERENCE_SIZE
    background = np.full((height, width, 3), 150, np.uint8)
    return [
        Signer.sample(name, rng, held_out=True).render_image(background, HAND_SIZE, rng)[0]
        for name in [*SIGNS] * IMAGES_PER_SIGN
    ]


def time_tracking(tracker: SignTracker, image: np.ndarray) -> list[float]:
    """Pan across an RGB image; return the time in ms of each frame that follows a tracked hand."""
    times_ms = []
    is_tracking = False
    for index in range(CLIP_FRAME_COUNT):
        rgb = np.roll(image, CLIP_SHIFT * (index - CLIP_FRAME_COUNT // 2), axis=1)
        start_time = time.perf_counter()
        hands = tracker.track_hands(rgb, index / FRAME_RATE)
        if is_tracking:
            times_ms.append(1000 * (time.perf_counter() - start_time))
        is_tracking = any(hand.is_confident for hand in hands)
    return times_ms


def main() -> None:
    """Print the mean times. MediaPipe's covers only the images in which it detects a hand."""
    pin_to_one_core()
    images = read_images(sys.argv[2]) if len(sys.argv) > 2 else render_images()
    detector = SignTracker(device="cpu")
    times_ms_by_size = defaultdict(list)
    tracking_times_ms = []
    mediapipe_times_ms = []
    with start_mediapipe(sys.argv[1], "hands", images) as time_mediapipe:
        for _ in range(ROUND_COUNT):
            timings = time_mediapipe("detection_only")
            mediapipe_times_ms += [time_ms for time_ms, hand_count in timings if hand_count]
            for size in IMAGE_SIZES:
                detector.warm_up(*size)
                for image in images:
                    rgb = cv2.resize(image, size)
                    start_time = time.perf_counter()
                    detector.detect(rgb)
                    times_ms_by_size[size].append(1000 * (time.perf_counter() - start_time))
            for image in images:
                tracking_times_ms += time_tracking(detector, image)
    mediapipe_ms = np.mean(mediapipe_times_ms)
    print(f"\n{detector.runtime}\nMediaPipe Hands, detection only, 640x480: {mediapipe_ms:.2f} ms")
    for (width, height), times_ms in times_ms_by_size.items():
        mean_ms = np.mean(times_ms)
        ratio = mean_ms / mediapipe_ms
        print(f"signs, {width}x{height}: {mean_ms:.2f} ms, {ratio:.2f} of MediaPipe's time")
    print(f"signs, tracking a hand at 640x480: {np.mean(tracking_times_ms):.2f} ms")


if __name__ == "__main__":
    main()
