from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gesture_fixtures import OPEN_PALM

from gesture_hmm.kinds import GestureKind
from gesture_hmm.templates import Example, add_gesture, read_templates
from vv_core.errors import InputError

EXAMPLES = [Example(np.arange(30) / 30, np.tile(OPEN_PALM, (30, 1, 1)), "right", GestureKind.HELD)]


def test_concurrent_additions_keep_every_gesture_and_refuse_a_duplicate_name(tmp_path):
    path = tmp_path / "new" / "taught.json"
    names = [f"pose{index}" for index in range(8)]
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: add_gesture(path, name, EXAMPLES, replace=False), names))
    assert sorted(read_templates(path)) == names
    with pytest.raises(InputError, match="pose0 already exists"):
        add_gesture(path, "pose0", EXAMPLES, replace=False)
    assert list(path.parent.iterdir()) == [path]
