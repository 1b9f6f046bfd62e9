"""Training scenes that go beyond `random_scene`, and their capture with real backdrops.

They add worn cameras, views of the back of the hand, arms that reach for the camera, hands that
touch, large held objects, recorded finger poses, dense clutter and coarse sensors. `random_scene`
alone defines the synthetic benchmark, so that its figures stay comparable.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from vv_core.camera import Camera
from vv_core.frames import Frame
from vv_core.geometry import (
    compute_norm,
    make_axis_rotation,
    make_look_at_rotation,
    make_orthonormal_basis,
)
from vv_sim import arm, hand_poses, props, rig
from vv_sim.backgrounds import add_backdrop, load_backgrounds, sample_background
from vv_sim.dropout import degrade_depth
from vv_sim.hand import BASE_FLEXION, compute_finger_points
from vv_sim.large_objects import sample_large_grasp
from vv_sim.mesh import Mesh, Part
from vv_sim.person import ArmPose, Person
from vv_sim.recorded_poses import load_finger_poses
from vv_sim.scene import (
    GRASP_PROBABILITIES,
    UP,
    Scene,
    compose_scene,
    sample_arm_pose,
    sample_grasp,
)

# Each activity's probability, and the activity of `random_scene` whose cameras and tables it uses.
ACTIVITIES = {
    "signing": (0.24, "signing"),
    "table": (0.21, "table"),
    "any": (0.11, "any"),
    "worn": (0.15, "any"),
    "dorsal": (0.12, "any"),
    "reaching": (0.08, "signing"),
    "two_hands": (0.09, "signing"),
}
MINING_CAMERA = Camera.from_focal_length(400, 300, 345)  # Fine enough to cut patches from.
MIN_HAND_CLEARANCE = 0.016  # Meters between the bones of two hands.
SKIN_PARTS = [Part.RIGHT_HAND, Part.LEFT_HAND, Part.WRIST, Part.HEAD]
_IS_SKIN = np.isin(np.arange(256), SKIN_PARTS)


@dataclass(frozen=True)
class Assets:
    """Optional real data that training mixes with the simulation."""

    meshes: list[Mesh] = field(default_factory=list)
    backgrounds: list[Frame] = field(default_factory=list)
    finger_poses: np.ndarray = field(default_factory=lambda: np.zeros((0, 5, 6)))

    @classmethod
    def from_options(cls, meshes: str, backgrounds: str, poses: str = "") -> "Assets":
        """Load the files of the options `--meshes`, `--backgrounds` and `--poses`."""
        pose_paths = [path for path in poses.split(",") if path]
        return cls(
            props.load_meshes(meshes), load_backgrounds(backgrounds), load_finger_poses(pose_paths)
        )


def sample_training_scene(
    rng: np.random.Generator, assets: Assets, *, without_person: bool = False
) -> Scene:
    """Sample a scene whose camera views a hand, or the place where the person was."""
    probabilities = [probability for probability, _ in ACTIVITIES.values()]
    activity = str(rng.choice(list(ACTIVITIES), p=probabilities))
    layout = ACTIVITIES[activity][1]
    if activity == "two_hands" and rng.random() < 0.4:
        layout = "any"
    person = Person(rng, scale_factor=rng.uniform(0.8, 1.3) if rng.random() < 0.12 else 1.0)
    target_side = int(rng.integers(2))
    arm_poses, held_objects = [], []
    for side in (rig.RIGHT, rig.LEFT):
        is_active = side == target_side or activity == "two_hands" or rng.random() < 0.45
        finger_pose, mesh = _sample_fingers(person, activity, assets, rng)
        arm_poses.append(_sample_arm(activity if is_active else "resting", finger_pose, rng))
        held_objects.append(mesh)
    if activity == "two_hands":
        arm_poses = _bring_hands_together(person, arm_poses, rng)
    scene = compose_scene(
        person,
        arm_poses,
        held_objects,
        target_side,
        layout,
        assets.meshes,
        rng,
        without_person=without_person,
    )
    if activity == "worn" and scene.person:
        scene = _mount_camera_on_person(scene, target_side, rng)
    if activity == "dorsal" and scene.person:
        scene = _aim_camera_at_dorsum(scene, target_side, rng)
    if without_person or rng.random() < 0.25:
        scene = replace(scene, meshes=scene.meshes + _sample_clutter(scene, assets, rng))
    return coarsen_sensor(scene, rng)


def coarsen_sensor(scene: Scene, rng: np.random.Generator) -> Scene:
    """Sometimes widen the sensor's blur, as for the low-resolution cameras made for close range."""
    hands = scene.get_hand_joints()
    distance = np.linalg.norm(hands.mean(1), axis=1).min() if len(hands) else 0.6
    if distance > 0.7 or rng.random() < 0.5:
        return scene
    factor = rng.uniform(1, 0.9 / max(distance, 0.3))
    sensor = scene.sensor
    return replace(
        scene,
        sensor=replace(
            sensor,
            blur_sigma=factor * sensor.blur_sigma + rng.uniform(0, 0.002) / max(distance, 0.3),
            edge_dilation=factor * sensor.edge_dilation,
            edge_noise=factor * sensor.edge_noise,
            edge_noise_scale=factor * sensor.edge_noise_scale,
        ),
    )


def add_real_faults(
    depth: np.ndarray,
    parts: np.ndarray,
    camera: Camera,
    backdrop_distance: float | None,
    assets: Assets,
    rng: np.random.Generator,
) -> np.ndarray:
    """Add a real backdrop and large-scale dropout to a captured image.

    Args:
        depth: (H, W) uint16 millimeters from `Scene.capture_depth`.
        parts: Its (H, W) `Part` labels.
        camera: Its camera.
        backdrop_distance: Typical depth of the backdrop in meters, or None for no backdrop.
        assets: Gives the backdrops, if it has any.
        rng: Source of randomness.
    """
    if assets.backgrounds and backdrop_distance:
        backdrop = sample_background(assets.backgrounds, camera, backdrop_distance, rng)
        depth = add_backdrop(depth, parts, backdrop)
    return degrade_depth(depth, _IS_SKIN[parts], camera.fx, rng)


def capture_mining_frame(
    assets: Assets, rng: np.random.Generator
) -> tuple[np.ndarray, Scene | None]:
    """Return millimeters from MINING_CAMERA, and their scene, or None for a real background."""
    if assets.backgrounds and rng.random() < 0.4:
        depth = sample_background(assets.backgrounds, MINING_CAMERA, rng.uniform(0.3, 1.6), rng)
        return degrade_depth(depth, np.zeros(depth.shape, bool), MINING_CAMERA.fx, rng), None
    scene = sample_training_scene(rng, assets, without_person=rng.random() < 0.45)
    depth, parts = scene.capture_depth(MINING_CAMERA, rng)
    return add_real_faults(depth, parts, MINING_CAMERA, None, assets, rng), scene


def _sample_fingers(
    person: Person, activity: str, assets: Assets, rng: np.random.Generator
) -> tuple[np.ndarray, Mesh | None]:
    """Return a (5, 6) finger pose and any held object, in the hand frame."""
    rest_joints = person.hand_rest_joints
    grasp_probability = {**GRASP_PROBABILITIES, "worn": 0.35, "dorsal": 0.4}.get(activity, 0.08)
    if rng.random() < grasp_probability:
        if rng.random() < (0.8 if activity == "dorsal" else 0.45):
            return sample_large_grasp(rest_joints, assets.meshes, rng)
        return sample_grasp(person, 1.0, rng)
    if activity == "dorsal" and rng.random() < 0.55:
        name = str(rng.choice(["pointing", "pointing", "pointing", "fist"]))
        pose = hand_poses.sample_named_pose(rest_joints, name, rng)
        # A loose fist: the fingers curl at the middle joints, and less at the knuckles.
        pose[1:, BASE_FLEXION] *= rng.uniform(0.35, 1) * rng.uniform(0.85, 1.1, 4)
        return pose, None
    selector = rng.random()
    if selector < (0.5 if activity == "reaching" else 0.1):
        return hand_poses.sample_open_pose(rest_joints, rng), None
    if selector > 0.85 and len(assets.finger_poses):
        pose = assets.finger_poses[rng.integers(len(assets.finger_poses))]
        return pose + rng.normal(0, 0.06, pose.shape) * (1, 1, 1, 1, 0, 1), None
    if 0.77 < selector < 0.85:
        name = str(rng.choice(["pointing", "pointing", "relaxed", "fist"]))
        return hand_poses.sample_named_pose(rest_joints, name, rng), None
    return hand_poses.sample_free_pose(rest_joints, rng), None


def _sample_arm(activity: str, finger_pose: np.ndarray, rng: np.random.Generator) -> ArmPose:
    """Sample an arm pose for any of ACTIVITIES, or `resting`."""
    if activity not in ("worn", "dorsal", "reaching", "two_hands"):
        return sample_arm_pose(activity, finger_pose, rng)
    pose = sample_arm_pose("signing" if rng.random() < 0.3 else "any", finger_pose, rng)
    if activity == "dorsal":
        pose = replace(pose, wrist_orientation=rng.normal((-0.5, -0.1, 0), (0.55, 0.35, 0.2)))
    if activity in ("worn", "dorsal"):
        return replace(pose, wrist_offset=rng.uniform((-0.1, -0.55, -0.3), (0.22, -0.28, 0.12)))
    if activity == "reaching":
        angle_range = arm.MAX_WRIST_ANGLES - arm.MIN_WRIST_ANGLES
        return ArmPose(
            rng.uniform((-0.15, -0.65, -0.2), (0.25, -0.42, 0.2)),
            rng.normal((-0.8, 0, -0.3), 0.6),
            arm.MIN_WRIST_ANGLES + angle_range * rng.beta(0.8, (0.8, 1.3, 0.8)),
            finger_pose,
        )
    return pose


def _bring_hands_together(
    person: Person, arm_poses: list[ArmPose], rng: np.random.Generator
) -> list[ArmPose]:
    """Move both wrists so that the hands touch or cross without passing through each other."""
    shoulder_x = person.rest_joints[rig.SIDE_START[rig.RIGHT] + rig.UPPER_ARM, 0]
    meeting_point = rng.uniform((-0.08, -0.45, -0.22), (0.08, -0.28, 0.12))
    direction = rng.normal(0, (1, 1, 0.6))
    direction /= compute_norm(direction)
    mirrors = (np.ones(3), rig.MIRROR)
    finger_points = [
        np.concatenate(
            [
                compute_finger_points(person.hand_rest_joints, i, pose.finger_pose[i])
                for i in range(5)
            ]
        )
        for pose in arm_poses
    ]
    arm_poses = list(arm_poses)
    for separation in rng.uniform(0.035, 0.09) + 0.02 * np.arange(6):
        hands = []
        for side, (mirror, points) in enumerate(zip(mirrors, finger_points, strict=True)):
            center = (meeting_point + (side - 0.5) * separation * direction) * mirror
            points = np.concatenate([points, points[::7] / 2])  # The palm.
            for _ in range(2):  # The hand's orientation depends on the wrist's position.
                rotated = points @ person.compute_hand_axes(arm_poses[side]).T
                wrist = center - rotated.mean(0)
                arm_poses[side] = replace(arm_poses[side], wrist_offset=wrist - (shoulder_x, 0, 0))
            hands.append((rotated + wrist) * mirror)
        if np.linalg.norm(hands[0][:, None] - hands[1], axis=2).min() > MIN_HAND_CLEARANCE:
            break
    return arm_poses


def _mount_camera_on_person(scene: Scene, target_side: int, rng: np.random.Generator) -> Scene:
    """Move the camera to the forehead, the chest or a shoulder."""
    assert scene.person is not None
    joints = scene.person.joints
    if rng.random() < 0.7:
        position = joints[rig.HEAD] + rng.normal((0, -0.17, 0.06), 0.02)
    else:
        position = joints[rig.NECK] + rng.normal((0, -0.16, -0.08), (0.09, 0.02, 0.07))
    line_of_sight = scene.person.get_hand_joints(target_side).mean(0) - position
    position = position + line_of_sight * min(1 - 0.22 / compute_norm(line_of_sight), 0)
    return _aim_camera(scene, position, line_of_sight, rng)


def _aim_camera_at_dorsum(scene: Scene, target_side: int, rng: np.random.Generator) -> Scene:
    """View the back of the hand from nearby, so that it hides the thumb and the curled fingers."""
    assert scene.person is not None
    direction = scene.person.hand_axes[target_side] @ rng.normal((-0.5, -0.15, 1), (0.4, 0.45, 0))
    direction /= compute_norm(direction)
    position = scene.person.get_hand_joints(target_side).mean(0) + direction * rng.uniform(0.3, 0.7)
    return _aim_camera(scene, position, -direction, rng)


def _aim_camera(
    scene: Scene, position: np.ndarray, line_of_sight: np.ndarray, rng: np.random.Generator
) -> Scene:
    """Move the camera to `position`, and point it roughly along `line_of_sight`."""
    pan, tilt, roll = rng.normal(0, (0.18, 0.14, 0.15))
    axes = make_look_at_rotation(line_of_sight, UP) @ make_axis_rotation(1, pan)
    axes = axes @ make_axis_rotation(0, tilt) @ make_axis_rotation(2, roll)
    return replace(scene, camera_position=position, camera_axes=axes)


def _sample_clutter(scene: Scene, assets: Assets, rng: np.random.Generator) -> list[Mesh]:
    """Scatter objects, cables and bundles of rods through the view, clear of the person."""
    clutter: list[Mesh] = []
    for _ in range(rng.integers(2, 8)):
        ray = np.array([*rng.uniform((-0.55, -0.4), (0.55, 0.4)), 1.0])
        position = scene.camera_position + scene.camera_axes @ ray * rng.uniform(0.35, 1.6)
        size = rng.uniform(0.03, 0.13)
        if scene.person and np.linalg.norm(scene.person.joints - position, axis=1).min() < 0.25:
            continue
        selector = rng.random()
        if selector < 0.45:
            clutter.append(props.generate_standing_object(position, size, assets.meshes, rng))
        elif selector < 0.7:
            clutter += props.generate_compound_object(position, size, rng)
        else:
            is_cable = selector < 0.85
            direction, radius = rng.normal(size=3), rng.uniform(0.003, 0.016)
            for _ in range(rng.integers(3, 8)):
                direction = direction / compute_norm(direction) + rng.normal(0, 0.45, 3)
                axes = make_orthonormal_basis(direction, UP)
                center = position + axes[:, 0] * size
                clutter.append(props.CUBE.transform(axes * (size, radius, radius), center))
                position = center + axes[:, 0] * size if is_cable else position
    return clutter
