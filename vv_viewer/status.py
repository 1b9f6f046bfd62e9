"""The content of the status panel, and its HTML. Every text from a message is escaped."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

from vv_hand_pose.drawing import SIDE_COLORS
from vv_hand_pose.skeleton import ANGLE_NAMES, SIDES

# The joints whose angles add up to each finger's flexion.
FLEXION_NAMES = {
    finger: [name for name in ANGLE_NAMES if name.startswith(finger) and "spread" not in name]
    for finger in ("thumb", "index", "middle", "ring", "little")
}
MAX_FLEXION = 270  # Degrees at a full bar.
MAX_HEAD_ANGLE = 80  # Degrees at either end of a bar.
HIGHLIGHT_DURATION = 2.0  # Seconds for which an event is highlighted.
PLAYER_NAME = "player"


class Event(NamedTuple):
    """A gesture, a sign or a command."""

    name: str
    age: float  # Seconds.


class HandStatus(NamedTuple):
    """One hand's confidence, and its joint states by name without the side."""

    confidence: float
    joint_states: Mapping[str, float]


class HeadStatus(NamedTuple):
    """The nearest head's confidence, and its angles in radians by name."""

    confidence: float
    angles: Mapping[str, float]


class NodeStatus(NamedTuple):
    """One node's diagnostics."""

    name: str
    message: str
    is_warning: bool
    values: Mapping[str, str]


class Status(NamedTuple):
    """Everything that the panel shows."""

    gesture: Event | None
    command: Event | None
    hands: Mapping[str, HandStatus]  # By side.
    head: HeadStatus | None
    nodes: Sequence[NodeStatus]
    errors: Sequence[str]

    def get_player(self) -> NodeStatus | None:
        """Return the player's diagnostics, or None if no player runs."""
        return next((node for node in self.nodes if node.name == PLAYER_NAME), None)


def render_summary(status: Status) -> str:
    """Return the HTML of the last gesture and command, and of each robot's arming state."""
    events = _render_event("Gesture", status.gesture) + _render_event("Command", status.command)
    robots = "".join(
        _render_arming_state(f"{node.name} {key.removeprefix('state').strip('_')}", text)
        for node in status.nodes
        for key, text in node.values.items()
        if key.startswith("state") and text.startswith(("armed", "disarmed"))
    )
    return f'<div class="vv vv-summary"><div class="vv-columns">{events}</div>{robots}</div>'


def render_details(status: Status) -> str:
    """Return the HTML of the hands, the head, the nodes' timings and the warnings."""
    hands = "".join(_render_hand(side, status.hands.get(side)) for side in reversed(SIDES))
    warnings = [f"{node.name}: {node.message}" for node in status.nodes if node.is_warning]
    alerts = "".join(f'<p role="alert">{escape(text)}</p>' for text in (*status.errors, *warnings))
    return (
        f'<div class="vv vv-details"><div class="vv-columns">{hands}</div>'
        f"{_render_head(status.head)}{_render_timings(status.nodes)}{alerts}</div>"
    )


def render_position(player: NodeStatus) -> str:
    """Return the HTML of the player's state and frame index."""
    index, count = (player.values.get(key, "") for key in ("frame", "frame_count"))
    text = escape(f"{player.message}, frame {index} of {count}")
    bar = f'<progress value="{escape(index)}" max="{escape(count)}"></progress>'
    return f'<div class="vv vv-position">{bar}<small>{text}</small></div>'


def _render_event(title: str, event: Event | None) -> str:
    if event is None:
        return f'<section><h4>{title}</h4><strong class="vv-absent">none yet</strong></section>'
    style = "vv-recent" if event.age < HIGHLIGHT_DURATION else ""
    return (
        f"<section><h4>{title}<small>{event.age:.0f} s ago</small></h4>"
        f'<strong class="{style}">{escape(event.name)}</strong></section>'
    )


def _render_arming_state(name: str, text: str) -> str:
    state = "armed" if text.startswith("armed") else "disarmed"
    reason = escape(text.removeprefix(state).lstrip(": "))
    return (
        f'<div class="vv-robot"><span class="vv-{state}">{state}</span>'
        f"<div><b>{escape(name)}</b> {reason}</div></div>"
    )


def _render_hand(side: str, hand: HandStatus | None) -> str:
    rows = ""
    for finger, names in FLEXION_NAMES.items():
        states = hand.joint_states if hand else {}
        flexion = math.degrees(sum(states.get(name, math.nan) for name in names))
        rows += _render_angle(finger, flexion, 0, flexion / MAX_FLEXION)
    title = _render_title(f"{side} hand", hand.confidence if hand else None)
    return f'<section style="--bar: rgb{SIDE_COLORS[side]}">{title}{rows}</section>'


def _render_head(head: HeadStatus | None) -> str:
    rows = ""
    for name in ("yaw", "pitch", "roll"):
        angle = math.degrees(head.angles[name]) if head else math.nan
        rows += _render_angle(name, angle, 0.5, 0.5 + angle / MAX_HEAD_ANGLE / 2)
    return f"<section>{_render_title('head', head.confidence if head else None)}{rows}</section>"


def _render_title(name: str, confidence: float | None) -> str:
    note = "absent" if confidence is None else f"conf. {confidence:.2f}"
    return f"<h4>{name}<small>{note}</small></h4>"


def _render_angle(name: str, degrees: float, origin: float, end: float) -> str:
    """Render a row whose bar spans from `origin` to `end`, as fractions. NaN is an empty row."""
    bar, text = "", "–"
    if math.isfinite(degrees):
        left, right = sorted((origin, min(max(end, 0), 1)))
        bar = f'<i style="left: {left:.0%}; width: {right - left:.0%}"></i>'
        text = f"{round(degrees)}°"
    return f'<div class="vv-angle"><span>{name}</span><div>{bar}</div><span>{text}</span></div>'


def _render_timings(nodes: Sequence[NodeStatus]) -> str:
    rows = ""
    for node in nodes:
        if "rate_hz" in node.values:
            values = (node.values.get(key, "nan") for key in ("rate_hz", "latency_ms"))
            cells = "".join(f"<td>{escape(text.replace('nan', '–'))}</td>" for text in values)
            rows += f"<tr><td>{escape(node.name)}</td>{cells}</tr>"
    header = "<tr><th>Node</th><th>Rate, Hz</th><th>Latency, ms</th></tr>"
    return f"<section><table>{header}{rows}</table></section>" if rows else ""
