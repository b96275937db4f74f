"""Run a dosevox command, and write the wall time of each stage of its study to a JSON file.

python benchmarks/study_stages.py TIMES.json run study.toml
"""

import atexit
import importlib
import json
import sys
import time
from collections import Counter
from pathlib import Path

# By stage: the module that calls it, and the name that it calls.
STAGES = {
    "Checking inputs": ["run:take_snapshots", "run:read_subjects", "pipeline:survey_patients"],
    "Registration, gate and mean CT": [
        "pipeline:choose_template",
        "pipeline:common_anatomy",
    ],
    "Dose matrix": ["pipeline:build_matrix", "pipeline:covered_region"],
    "Permutations": ["analysis.outcome:run_test"],
    "Effect maps and region DVHs": ["analysis.outcome:_effects", "analysis.outcome:region_dose"],
    "Validation": ["analysis.outcome:search_folds", "pipeline:study_models"],
    "Robustness checks": ["pipeline:run_checks"],
    "Report": ["pipeline:write_report"],
}


def timed(stage, function, seconds):
    def call(*arguments, **options):
        started = time.perf_counter()
        result = function(*arguments, **options)
        seconds[stage] += time.perf_counter() - started
        return result

    return call


if __name__ == "__main__":
    from dosevox_cli.main import main

    out, seconds = Path(sys.argv.pop(1)), Counter()
    for stage, places in STAGES.items():
        for module_name, name in (place.split(":") for place in places):
            module = importlib.import_module(f"dosevox.study.{module_name}")
            setattr(module, name, timed(stage, getattr(module, name), seconds))
    atexit.register(lambda: out.write_text(json.dumps(seconds)))
    main()
