"""dosevox benchmark"""

import json
from pathlib import Path
from typing import Annotated

import typer

from dosevox.inference.options import InferenceOptions
from dosevox_cli.options import Jobs, Keywords, with_options

_COLUMNS = {
    "method": ("Method", ""),
    "threads": ("Threads", "d"),
    "permutations": ("Permutations", ",d"),
    "seconds": ("Seconds", ".2f"),
    "permutations_per_second": ("Per second", ",.0f"),
    "speedup": ("Speed-up", ".2f"),
    "peak_memory_mb": ("Peak MB", ",.0f"),
    "added_memory_mb": ("Added MB", ",.0f"),
}


def register(app: typer.Typer) -> None:
    app.command()(benchmark)


@with_options("inference", InferenceOptions, only=["methods", "connectivity"])
def benchmark(
    patients: Annotated[int, typer.Option(help="The size of the synthetic cohort.")] = 100,
    voxels: Annotated[int, typer.Option(help="The voxels to test.")] = 500_000,
    events: Annotated[int | None, typer.Option(help="[default: a fifth of the patients]")] = None,
    permutations: Annotated[
        int | None,
        typer.Option("--permutations", "-n", help="[default: 5000 for max_t, else 1000]"),
    ] = None,
    *,
    inference: Keywords,
    jobs: Jobs = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also save the JSON.")] = None,
) -> None:
    """Measure permutations per second, thread scaling and peak memory on this machine.

    Only the methods that use permutations can be timed.
    """
    from dosevox.inference.speed import measure_speed
    from dosevox.io.files import write_text
    from dosevox.io.outputs import FileOutput, json_object

    if out is not None:
        FileOutput(
            "benchmark", lambda f: json_object(f).get("format") == "dosevox-benchmark"
        ).check(out)
    found = measure_speed(
        patients=patients,
        voxels=voxels,
        events=events,
        permutations=permutations,
        n_jobs=jobs,
        **inference,
    )
    text = json.dumps(found, indent=2)
    lines = [
        f"{patients:,} patients, {found['events']:,} events, {found['voxels']:,} voxels: a dose "
        f"matrix of {found['matrix_mb']:,.0f} MB. Times include set-up.",
        "".join(title.rjust(15) for title, _ in _COLUMNS.values()),
        *(
            "".join(format(run[key], form).rjust(15) for key, (_, form) in _COLUMNS.items())
            for run in map(dict, found["runs"])
        ),
    ]
    typer.echo(text if as_json else "\n".join(lines))
    if out is not None:
        write_text(out, text + "\n")
