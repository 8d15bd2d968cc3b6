"""What each mechanism of `StreamingNB` earns: the scores with it turned off.

python benchmarks/ablation.py FOLDER

FOLDER holds scoreboard.py, deployed.py, and the public data sets in data/. The constants are
compiled into the kernels, so each row compiles afresh in a process of its own.
"""

import contextlib
import importlib
import io
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

# Names in capitals are from nbstream/streaming/constants.py, and the others are options.
WITHOUT = {
    "Nothing": {},
    "Replay": {"MOST_REPLAYS": 0.0, "LEAST_REPLAYS": 0.0},
    "The recent head": {
        "PROMPT_BLEND_START": (1.0, 1.0, *[0.0] * 6),
        "BLEND_VARIANCE": (0.0,) * 8,
        "LONGEST_GAP": 0,
    },
    "The late blend": {"LONGEST_GAP": 0},
    "Offsets and lasting residuals": {
        "HEAD_START": (0.85, 0.0, 0.0, 0.0, 1.0, 0.0, 0.5, 0.5),
        "POPULATION_VARIANCE": (0.1, 0.0, 0.0, 0.0, 0.1, 0.0, 0.3, 0.3),
        "RECENT_VARIANCE": (0.1, 0.0, 0.1, 0.1, 0.1, 0.1, 0.3, 0.3),
        "BLEND_VARIANCE": (0.1, 0.1, 0.1, 0.1, 0.003, 0.0, 0.003, 0.1),
        "OFFSET_RATE": 0.0,  # Or the offsets would bring that table back.
    },
    "Offsets": {"OFFSET_RATE": 0.0},
    "Slopes": {"SLOPE_RATE": 0.0},
    "Drift detection": {"CUSUM_SLACK": 1e9},
    "Pairs": {"max_pairs": 0},
    "Selection and pairs": {"selection": None},
}
GROUPS, SCHEDULES = ["real", "drift"], ["late", "frozen", "sorted"]


def score(folder: Path, changes: dict) -> dict[str, float]:
    from nbstream.streaming import constants

    vars(constants).update({name: value for name, value in changes.items() if name.isupper()})
    options = {name: value for name, value in changes.items() if name.islower()}
    sys.path.append(str(folder))
    scoreboard, deployed = map(importlib.import_module, ["scoreboard", "deployed"])
    data = folder / "data"
    specs, peers = (json.loads((data / f"{n}.json").read_text()) for n in ("streams", "deployed"))
    chosen = {name: spec for name, spec in specs.items() if spec["group"] in GROUPS}
    with contextlib.redirect_stdout(io.StringIO()):
        prompt = scoreboard.geometric_means(scoreboard.board(chosen, data, **options))
        late = scoreboard.geometric_means(deployed.board(specs, peers, data, SCHEDULES, **options))
    return prompt["error/default"].to_dict() | late["error/best"].to_dict()


if __name__ == "__main__":
    if len(sys.argv) > 2:
        found = score(Path(sys.argv[1]), WITHOUT[sys.argv[2]])
        print(sys.argv[2], *(f"{found[g]:.3f}" for g in GROUPS + SCHEDULES), sep=" | ", flush=True)
    else:
        print("Without", *GROUPS, *SCHEDULES, sep=" | ", flush=True)
        for name, changes in WITHOUT.items():
            with tempfile.TemporaryDirectory() as cache:
                apart = {"NUMBA_CACHE_DIR": cache} if any(map(str.isupper, changes)) else {}
                subprocess.run(
                    [sys.executable, *sys.argv, name], env=os.environ | apart, check=True
                )
