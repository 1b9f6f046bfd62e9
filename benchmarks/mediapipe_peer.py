"""Time MediaPipe Hands or Face Mesh on color images. It runs in a separate Python environment.

Usage: mediapipe_peer.py hands|heads IMAGES.npy. Each line on standard input names a mode,
`tracking` or `detection_only`, with ` lite` appended for the hands' lite model, and starts
 one pass over the images. The response is one line of
JSON with each image's time in milliseconds and its number of results.
"""

import json
import sys
import time
from functools import partial

import mediapipe
import numpy as np


def main() -> None:
    """Respond to each mode on standard input."""
    method, images_path = sys.argv[1:]
    images = np.load(images_path)
    solutions = mediapipe.solutions
    create_solution, result_field = {
        "hands": (partial(solutions.hands.Hands, max_num_hands=1), "multi_hand_landmarks"),
        "heads": (solutions.face_mesh.FaceMesh, "multi_face_landmarks"),
    }[method]
    for line in sys.stdin:
        mode, *variant = line.split()
        options = {"model_complexity": 0} if variant == ["lite"] else {}
        with create_solution(static_image_mode=mode == "detection_only", **options) as solution:
            solution.process(images[0])  # Warm-up.
            timings = []
            for image in images:
                start_time = time.perf_counter()
                results = getattr(solution.process(image), result_field) or []
                timings.append((1000 * (time.perf_counter() - start_time), len(results)))
        print(json.dumps(timings), flush=True)


if __name__ == "__main__":
    main()
