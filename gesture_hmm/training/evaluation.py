"""`vv eval gestures`: evaluation on simulated performers, on real strokes and on SHREC.

Labels are only compared with the detections; they are never passed to the recognizer.
"""

import string
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from gesture_hmm.hmm import get_phase_probabilities
from gesture_hmm.recogniser import GestureRecogniser
from gesture_hmm.settings import GestureSettings
from gesture_hmm.spotter import Gesture
from gesture_hmm.teaching import MIN_EXAMPLE_COUNT, segment_motion, select_examples
from gesture_hmm.templates import Example
from gesture_hmm.training import shrec
from gesture_hmm.training.metrics import GestureMetrics, covers_interval
from gesture_hmm.training.real_motion import evaluate_real_motion
from gesture_hmm.training.replay import (
    AMBIGUOUS_LABELS,
    GESTURE_BY_LABEL,
    STROKE_DATASETS,
    Stroke,
    read_strokes,
    replay_strokes,
)
from gesture_hmm.training.samples import to_performer_frame
from vv_core.camera import Camera
from vv_core.errors import InputError, validate_choice
from vv_hand_pose.tracker import HandTracker
from vv_sim.gesture_sequence import GestureSequence
from vv_sim.gesturing import GESTURES, NON_GESTURE_PROBABILITIES, sample_actions
from vv_sim.trajectory import GestureInterval

CAMERA = Camera.from_focal_length(424, 320, 380)
STROKES_PER_STREAM = 20  # strokes drawn by one simulated hand
DETECTION_MARGIN = 1.0  # seconds after a stroke in which a detection is attributed to it
MAX_UNSAMPLED_NEGATIVES = 1000  # With more negative strokes, NEGATIVE_STRIDE applies.
NEGATIVE_STRIDE = 8
TAUGHT_DIGITS = ("2", "3", "8")
_TAUGHT_NAME = "new"
_NON_NEGATIVE_LABELS = {*GESTURE_BY_LABEL, *AMBIGUOUS_LABELS}


def generate_test_sequences(count: int) -> Iterator[GestureSequence]:
    """Yield `count` held-out sequences: even ones have the nine gestures, odd ones other motion."""
    for index in range(count):
        rng = np.random.default_rng([7, index])
        # Sampled for every index, because the published results depend on the order of the draws.
        negative_actions = sample_actions(len(GESTURES), rng, NON_GESTURE_PROBABILITIES)
        actions = negative_actions if index % 2 else rng.permutation(GESTURES).tolist()
        yield GestureSequence.sample(actions, rng, CAMERA, held_out=True)


def evaluate_simulation(count: int, variants: Sequence[GestureSettings]) -> list[dict[str, float]]:
    """Evaluate recognizers on the hand tracker's output for rendered sequences.

    Args:
        count: The number of sequences.
        variants: The settings of each recognizer. All receive the same hands and depth frames.

    Returns:
        The result of `GestureMetrics.summarize` for each variant.
    """
    recognisers = [GestureRecogniser(**asdict(settings)) for settings in variants]
    tracker = HandTracker(runtime=recognisers[0].runtime)
    all_metrics = [GestureMetrics() for _ in variants]
    for sequence in tqdm(generate_test_sequences(count), total=count, disable=None):
        all_detections: list[list[Gesture]] = [[] for _ in variants]
        ground_truth = []
        for frame, true_joints in map(sequence.render_frame, range(len(sequence))):
            hands = tracker.track(frame.depth, frame.camera, frame.stamp)
            ground_truth.append(true_joints)
            for recogniser, detections in zip(recognisers, all_detections, strict=True):
                detections += recogniser.update(hands, frame.stamp, frame)
        joints = to_performer_frame(np.array(ground_truth), sequence.side)
        for metrics, detections in zip(all_metrics, all_detections, strict=True):
            metrics.add_sequence(detections, sequence.trajectory.intervals, joints)
    return [metrics.summarize() for metrics in all_metrics]


def evaluate_dataset(
    dataset: str, directory: Path, settings: GestureSettings, split: str = "test"
) -> dict[str, Any]:
    """Evaluate a recognizer on real data, without the user's taught gestures.

    Args:
        dataset: "motion", "strokes", "taught", "digits", "shrec21" or "shrec17".
        directory: The directory that contains the dataset's files.
        settings: The recognizer's settings.
        split: "train" or "test"; the part of the SHREC datasets to evaluate.

    Returns:
        The metrics by name; for "motion", "strokes" and "taught", one such mapping per file.

    Raises:
        InputError: If `dataset` is unknown, `directory` lacks its files, or the model was not
            trained on the SHREC dataset's gestures.
    """
    recogniser = GestureRecogniser(**asdict(settings))
    recogniser.taught.clear()
    stroke_evaluators = {"strokes": _evaluate_built_in, "taught": _evaluate_teaching}
    shrec_evaluators = {"shrec21": _evaluate_streams, "shrec17": _evaluate_clips}
    validate_choice("dataset", dataset, ("motion", *stroke_evaluators, "digits", *shrec_evaluators))
    validate_choice("split", split, ("train", "test"))
    if dataset == "motion":
        return evaluate_real_motion(directory, split, recogniser)
    if dataset == "digits":
        return _evaluate_taught_digits(read_strokes(directory, "strokes_air"), recogniser)
    if dataset in stroke_evaluators:
        names = [name for name in STROKE_DATASETS if (directory / f"{name}.npz").exists()]
        if not names:
            expected = ", ".join(f"{name}.npz" for name in STROKE_DATASETS)
            raise InputError(f"directory {directory} contains none of {expected}")
        evaluate = stroke_evaluators[dataset]
        return {name: evaluate(read_strokes(directory, name), recogniser) for name in names}
    sequences = shrec.read_sequences(dataset, directory, split)
    if recogniser.names != shrec.list_gesture_names(sequences):
        raise InputError(
            f"dataset {dataset} has other gestures than the model: "
            f"pass --weights from `vv train gestures --dataset {dataset}`"
        )
    return shrec_evaluators[dataset](sequences, recogniser)


def _compute_rate(outcomes: Sequence[bool]) -> float:
    return round(float(np.mean(outcomes)), 3)


def _detect_in_strokes(
    strokes: Sequence[Stroke], recogniser: GestureRecogniser
) -> Iterator[tuple[GestureInterval, list[Gesture]]]:
    """Replay `strokes`; yield each one's interval and the detections attributed to it."""
    for first in range(0, len(strokes), STROKES_PER_STREAM):
        hand_frames, intervals = replay_strokes(
            strokes[first : first + STROKES_PER_STREAM], np.random.default_rng(first)
        )
        recogniser.reset()
        detections = [
            gesture for hands_frame in hand_frames for gesture in recogniser.update(*hands_frame)
        ]
        start = 0.0
        for interval in intervals:
            end = interval.end + DETECTION_MARGIN
            yield interval, [gesture for gesture in detections if start <= gesture.stamp < end]
            start = end


def _evaluate_built_in(
    strokes: Sequence[Stroke], recogniser: GestureRecogniser
) -> dict[str, float]:
    """Return each built-in gesture's accuracy, and the false positive rate on other strokes."""
    positives = [stroke for stroke in strokes if stroke.label in GESTURE_BY_LABEL]
    negatives = [stroke for stroke in strokes if stroke.label not in _NON_NEGATIVE_LABELS]
    if len(negatives) > MAX_UNSAMPLED_NEGATIVES:
        negatives = negatives[::NEGATIVE_STRIDE]
    outcomes = defaultdict(list)
    delays = []
    for interval, detections in _detect_in_strokes(positives + negatives, recogniser):
        expected_name = GESTURE_BY_LABEL.get(interval.name)
        if expected_name is None:
            outcomes["false_positive_rate"].append(bool(detections))
            continue
        is_correct = [gesture.name for gesture in detections] == [expected_name]
        outcomes[expected_name].append(is_correct)
        if is_correct:
            delays.append(detections[0].stamp - interval.end)
    return {
        "positive_count": len(positives),
        "negative_count": len(negatives),
        **{name: _compute_rate(values) for name, values in outcomes.items()},
        "delay_s": round(float(np.median(delays or [np.nan])), 3),
    }


def _extract_examples(demonstrations: Sequence[Stroke], rng: np.random.Generator) -> list[Example]:
    """Replay the first MIN_EXAMPLE_COUNT strokes as `vv teach` sees them, or raise InputError."""
    hand_frames, _ = replay_strokes(demonstrations[:MIN_EXAMPLE_COUNT], rng)
    return select_examples(segment_motion(hand_frames, "facing", held=False))


def _evaluate_taught_digits(
    strokes: Sequence[Stroke], recogniser: GestureRecogniser
) -> dict[str, dict[str, float]]:
    """Let each subject teach TAUGHT_DIGITS, and test on their other digits and on everyone else's.

    Each teacher's test has one unused stroke per digit by the teacher, and one by each of the next
    two subjects.
    """
    rng = np.random.default_rng(0)
    strokes_by_key = defaultdict(list)
    for stroke in strokes:
        strokes_by_key[stroke.subject, stroke.label].append(stroke)
    subjects = sorted({stroke.subject for stroke in strokes})
    outcomes: dict[str, dict[str, list[bool]]] = defaultdict(lambda: defaultdict(list))
    for teacher_index, teacher in enumerate(subjects):
        for digit in TAUGHT_DIGITS:
            recogniser.taught[digit] = _extract_examples(strokes_by_key[teacher, digit], rng)
        for offset in range(3):
            subject = subjects[(teacher_index + offset) % len(subjects)]
            group = outcomes["teacher" if subject == teacher else "other_people"]
            sample = [strokes_by_key[subject, digit][-1 - offset] for digit in string.digits]
            for interval, detections in _detect_in_strokes(sample, recogniser):
                names = [gesture.name for gesture in detections]
                if interval.name in TAUGHT_DIGITS:
                    group["recognised"].append(names == [interval.name])
                else:
                    group["untaught_fired"].append(any(name in TAUGHT_DIGITS for name in names))
    recogniser.taught.clear()
    return {
        group_name: {
            "taught_count": len(group["recognised"]),
            "untaught_count": len(group["untaught_fired"]),
            **{name: _compute_rate(values) for name, values in sorted(group.items())},
        }
        for group_name, group in outcomes.items()
    }


def _evaluate_teaching(
    strokes: Sequence[Stroke], recogniser: GestureRecogniser
) -> dict[str, float]:
    """Teach each class alone from one subject's strokes, and test on the other subjects'."""
    rng = np.random.default_rng(0)

    def detect_in_sample(pool: Sequence[Stroke]) -> list[list[str]]:
        sample = [pool[index] for index in rng.permutation(len(pool))[:STROKES_PER_STREAM]]
        return [
            [gesture.name for gesture in detections]
            for _, detections in _detect_in_strokes(sample, recogniser)
        ]

    true_positives: list[bool] = []
    false_positives: list[bool] = []
    rejected_count = 0
    for label in sorted({stroke.label for stroke in strokes} - _NON_NEGATIVE_LABELS):
        class_strokes = [stroke for stroke in strokes if stroke.label == label]
        subject = class_strokes[rng.integers(len(class_strokes))].subject
        demonstrations = [stroke for stroke in class_strokes if stroke.subject == subject]
        if len(demonstrations) < MIN_EXAMPLE_COUNT:
            continue
        try:
            recogniser.taught[_TAUGHT_NAME] = _extract_examples(demonstrations, rng)
        except InputError:
            rejected_count += 1
            continue
        test_strokes = [stroke for stroke in strokes if stroke.subject != subject]
        positives = [stroke for stroke in test_strokes if stroke.label == label]
        negatives = [stroke for stroke in test_strokes if stroke.label != label]
        true_positives += [names == [_TAUGHT_NAME] for names in detect_in_sample(positives)]
        false_positives += [_TAUGHT_NAME in names for names in detect_in_sample(negatives)]
    recogniser.taught.clear()
    outcomes = {"recognised": true_positives, "other_strokes_fired": false_positives}
    return {
        "classes": len(true_positives) // STROKES_PER_STREAM,
        "refused": rejected_count,
        **{name: _compute_rate(values) for name, values in outcomes.items() if values},
    }


def _evaluate_streams(
    sequences: Sequence[shrec.LabeledSequence], recogniser: GestureRecogniser
) -> dict[str, float]:
    """Return SHREC 2021's detection and false positive rates, per ground-truth gesture."""
    detected_count = 0
    false_positive_count = 0
    for sequence in tqdm(sequences, disable=None):
        spotter = recogniser.create_spotter()
        detections = [
            gesture
            for time, joints in zip(sequence.times.tolist(), sequence.joints, strict=True)
            for gesture in spotter.add_frame(joints, "right", time)
        ]
        for interval in sequence.intervals:
            if any(
                gesture.name == interval.name and covers_interval(gesture, interval)
                for gesture in detections
            ):
                detected_count += 1
        for gesture in detections:
            if not any(covers_interval(gesture, interval) for interval in sequence.intervals):
                false_positive_count += 1
    gesture_count = sum(len(sequence.intervals) for sequence in sequences)
    return {
        "gestures": gesture_count,
        "detected": round(detected_count / gesture_count, 3),
        "false": round(false_positive_count / gesture_count, 3),
    }


def _evaluate_clips(
    clips: Sequence[shrec.LabeledSequence], recogniser: GestureRecogniser
) -> dict[str, float]:
    """Classify each clip as the gesture that is most probable over the clip's second half."""
    correct = []
    for clip in tqdm(clips, disable=None):
        spotter = recogniser.create_spotter()
        probabilities = []
        for time, joints in zip(clip.times.tolist(), clip.joints, strict=True):
            spotter.add_frame(joints, "right", time)
            probabilities.append(get_phase_probabilities(spotter.log_posteriors).sum(1))
        second_half = np.array(probabilities[len(probabilities) // 2 :])
        best = np.log(second_half + 0.02).sum(0).argmax()
        correct.append(recogniser.names[best] == clip.intervals[0].name)
    return {"clips": len(clips), "accuracy": _compute_rate(correct)}
