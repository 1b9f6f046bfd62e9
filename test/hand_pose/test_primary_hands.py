import numpy as np

from vv_hand_pose.primary_hands import PrimaryHandSelector
from vv_hand_pose.skeleton import Hand


def test_nearest_hand_of_each_side_is_selected_with_hysteresis():
    selector = PrimaryHandSelector()

    def select_ids(ranges, frame_count=1):
        hands = [Hand(id_, "right", 1, np.tile([0, 0, z], (21, 1))) for id_, z in ranges.items()]
        hands.append(Hand(9, "left", 1, np.full((21, 3), 0.1)))
        selections = [selector.select_hands(hands) for _ in range(frame_count)]
        assert all(selection["left"].id == 9 for selection in selections)
        return [selection["right"].id for selection in selections]

    assert select_ids({1: 1.0, 2: 0.9}) == [2]
    assert select_ids({1: 0.8, 2: 0.9}, 20) == [2] * 20  # Slightly nearer.
    assert select_ids({1: 0.5, 2: 0.9}, 3) + select_ids({1: 1.0, 2: 0.9}) == [2] * 4  # Briefly.
    assert select_ids({1: 0.5, 2: 0.9}, 6) == [2, 2, 2, 2, 1, 1]
    assert select_ids({2: 0.9}) == [2]
