"""Run dex-retargeting 0.5 with its own configurations. It runs in a separate Python environment.

Usage: dex_retargeting_peer.py ROBOTS_DIRECTORY. Each line on standard input is a JSON object with
the `config` name and the `joints` of a sequence in the library's hand frame. The response is one
line of JSON with each frame's joint positions and process time.
"""

import json
import logging
import sys
import time
from pathlib import Path

import dex_retargeting
import numpy as np
import torch
from dex_retargeting.retargeting_config import RetargetingConfig

CONFIG_DIRECTORY = Path(dex_retargeting.__file__).parent / "configs" / "teleop"


def main() -> None:
    """Respond to each request on standard input."""
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)  # Of missing meshes.
    RetargetingConfig.set_default_urdf_dir(sys.argv[1])
    output, sys.stdout = sys.stdout, sys.stderr  # The library prints warnings.
    for line in sys.stdin:
        request = json.loads(line)
        config = RetargetingConfig.load_from_file(CONFIG_DIRECTORY / f"{request['config']}.yml")
        retargeting = config.build()
        origins, tips = retargeting.optimizer.target_link_human_indices
        positions, times_ms = [], []
        for joints in np.array(request["joints"]):
            start_time = time.process_time()
            values = retargeting.retarget(joints[tips] - joints[origins])
            times_ms.append(1000 * (time.process_time() - start_time))
            positions.append(dict(zip(retargeting.joint_names, values.tolist(), strict=True)))
        response = {"positions": positions, "times_ms": times_ms, "scale": config.scaling_factor}
        print(json.dumps(response), file=output, flush=True)


if __name__ == "__main__":
    main()
