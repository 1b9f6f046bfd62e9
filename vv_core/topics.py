"""ROS naming conventions for camera topics. Launch files import this: standard library only."""

from collections.abc import Sequence

# The suffix that image_transport appends to the compressed topic of each image type.
TRANSPORT_SUFFIXES = {"depth": "/compressedDepth", "color": "/compressed"}
_ALL_TRANSPORT_SUFFIXES = (*TRANSPORT_SUFFIXES.values(), "/zstd")
_TOPIC_KEYWORDS = {"depth": ("depth", "stereo"), "color": ("color", "rgb")}


def get_base_topic(topic: str) -> str:
    """Return an image topic without its transport suffix."""
    return topic.rpartition("/")[0] if topic.endswith(_ALL_TRANSPORT_SUFFIXES) else topic


def get_optical_frame(frame_id: str) -> str:
    """Return the name of the optical frame that belongs to an x-forward frame."""
    return frame_id if "optical" in frame_id else f"{frame_id}_optical"


def get_camera_info_topic(image_topic: str) -> str:
    """Return the `camera_info` topic in the same namespace as `image_topic`."""
    namespace, separator, _ = get_base_topic(image_topic).rpartition("/")
    return f"{namespace}{separator}camera_info"


def filter_camera_topics(topics: Sequence[str], image_type: str) -> list[str]:
    """Select the topics most likely to be a camera's depth or color stream.

    Args:
        topics: Topics whose encoding suits `image_type`. Infrared topics have such encodings too.
        image_type: "depth" or "color".

    Returns:
        The topics with one transport of each stream, preferably the raw one. If any name contains
        a keyword for `image_type`, only those that do.
    """
    unique_topics = []
    for topic in topics:
        base_topic = get_base_topic(topic)
        transports = (base_topic, base_topic + TRANSPORT_SUFFIXES[image_type], topic)
        if topic == next(transport for transport in transports if transport in topics):
            unique_topics.append(topic)
    keyword_matches = [
        topic
        for topic in unique_topics
        if any(keyword in get_base_topic(topic).lower() for keyword in _TOPIC_KEYWORDS[image_type])
    ]
    return keyword_matches or unique_topics
