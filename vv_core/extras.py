"""The optional dependencies, and the advice on installing one that is missing."""

# The extra of `setup.py` that provides each top-level module.
EXTRA_BY_MODULE = {
    "av": "video",
    "open3d": "open3d",
    "pillow_heif": "heic",
    **dict.fromkeys(("lxml", "yourdfpy"), "manipulation"),
    **dict.fromkeys(("skimage", "trimesh"), "shapes"),
    **dict.fromkeys(("viser", "websockets"), "viewer"),
    **dict.fromkeys(("torch", "onnx", "onnxscript", "safetensors"), "train"),
}


def describe_missing_module(error: ModuleNotFoundError) -> str:
    """Name the missing module of `error`, and the command that installs it."""
    module = (error.name or "").partition(".")[0]
    message = f"No module named {error.name!r}" if error.name else str(error)
    if extra := EXTRA_BY_MODULE.get(module):
        command = f"pip install '.[{extra}]'"
        return f"{message}; it is in the [{extra}] extra: run `{command}` in the checkout"
    if module.endswith(("_msgs", "_srvs", "_interfaces")):
        return f"{message}; install the ROS 2 package {module}"
    return f"{message}; the installation is incomplete: run `make setup` or `pip install .` again"
