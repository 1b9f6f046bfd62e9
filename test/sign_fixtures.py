"""Rendered hand signs for tests."""

from functools import cache

import numpy as np

from vv_sim.signing import Signer

BACKGROUND_COLOR = (150, 160, 170)


@cache
def render_sign(label, image_size=(320, 240), seed=4):
    """Return an RGB image of (width, height) of a held-out person, and the box of their hand."""
    rng = np.random.default_rng(seed)
    width, height = image_size
    background = np.full((height, width, 3), BACKGROUND_COLOR, np.uint8)
    signer = Signer.sample(label, rng, held_out=True)
    return signer.render_image(background, min(image_size) / 3, rng)
