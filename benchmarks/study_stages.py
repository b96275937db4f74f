"""Run a dosevox command, and write the time of each stage of its study to a JSON file.

Each stage has its ``seconds``. If the line ends in ``--jobs 1``, those are CPU time, and its
``tasks`` are timed too: the pieces that a cluster would take over. The rest of a stage is serial.

    python benchmarks/study_stages.py TIMES.json run study.toml
"""

import atexit
import importlib
import json
import sys
import time
from collections import defaultdict
from pathlib import Path

# By stage: the module of dosevox.study that calls it, and the name that it calls.
STAGES = {
    "Checking inputs": [
        "run:load_cohort",
        "run:take_snapshots",
        "run:read_subjects",
        "review.review:review",
        "pipeline:_check",
    ],
    "Registration, gate and mean CT": ["pipeline:_register"],
    "Dose matrix": ["pipeline:build_matrix", "outputs:covered_region"],
    "Permutations": ["outputs:run_test"],
    "Effect maps": ["analysis.outcome:mean_maps", "analysis.outcome:fit_voxels"],
    "Region doses": [
        "analysis.outcome:dvh_axis",
        "analysis.outcome:region_doses",
        "analysis.outcome:structure_doses",
        "analysis.outcome:region_tables",
    ],
    "Sources": ["analysis.outcome:find_sources", "analysis.outcome:structure_table"],
    "Validation": ["analysis.outcome:search_folds", "outputs:study_models"],
    "Robustness checks": ["outputs:run_checks"],
    "Report": ["pipeline:write_report"],
}
OTHER = "Start-up and writing"


class Clock:
    def __init__(self, now):
        self.now, self.stage = now, OTHER
        self.stages = defaultdict(lambda: {"seconds": 0.0, "tasks": []})

    def stage_timer(self, stage, function):
        def call(*arguments, **options):
            started, self.stage = self.now(), stage
            result = function(*arguments, **options)
            self.stages[stage]["seconds"] += self.now() - started
            self.stage = OTHER
            return result

        return call

    def task_timer(self, spread):
        def call(workers, task, *arguments, **options):
            def timed_task(*item):
                started = self.now()
                result = task(*item)
                self.stages[self.stage]["tasks"].append(self.now() - started)
                return result

            return spread(workers, timed_task, *arguments, **options)

        return call


def read_stages(path, seconds):
    """The stages of a command that took so long in all."""
    stages = json.loads(Path(path).read_text())
    rest = seconds - sum(stage["seconds"] for stage in stages.values())
    return stages | {OTHER: {"tasks": [], **stages.get(OTHER, {}), "seconds": rest}}


if __name__ == "__main__":
    from dosevox.study.execution.workers import Workers
    from dosevox_cli.main import main

    out, alone = Path(sys.argv.pop(1)), sys.argv[-2:] == ["--jobs", "1"]
    clock = Clock(time.process_time if alone else time.perf_counter)
    for stage, places in STAGES.items():
        for module_name, name in (place.split(":") for place in places):
            module = importlib.import_module(f"dosevox.study.{module_name}")
            setattr(module, name, clock.stage_timer(stage, getattr(module, name)))
    if alone:
        Workers.map, Workers.map_threaded = map(
            clock.task_timer, (Workers.map, Workers.map_threaded)
        )
    atexit.register(lambda: out.write_text(json.dumps(clock.stages)))
    main()
