"""`metadn denoise`."""

import os
import sys
from argparse import Namespace

from metadn_plugin.batch.plan import make_plan
from metadn_plugin.commands.startup import heavy_imports
from metadn_plugin.errors import require
from metadn_plugin.weight_names import DEFAULT_WEIGHTS, locate


def run(arguments: Namespace) -> int:
    uses_weights = arguments.method == "network" or arguments.weights == DEFAULT_WEIGHTS
    require(uses_weights, f"--method {arguments.method} uses no --weights. Leave one of them out.")
    if arguments.mask:
        require(arguments.method == "dip", "only the method dip fills in missing pixels. Choose it, or drop --mask.")
        require(arguments.mask.is_file(), f"{arguments.mask}: no such file. Check the path of --mask.")
    also_read = [locate(arguments.weights), *filter(None, [arguments.mask])]
    plan = make_plan(arguments.inputs, arguments.output, arguments.format, also_read)
    rank, ranks = _place_in_launch()
    for note in plan.notes if rank == 0 else ():
        print(f"metadn: passed over {note}", file=sys.stderr)

    with heavy_imports():
        from tqdm import tqdm

        from metadn_plugin.batch.report import summarise, write_report
        from metadn_plugin.batch.runner import Outcome, Runner
        from metadn_plugin.commands.flags import adapt_settings
        from metadn_plugin.core.strength import Strength
        from metadn_plugin.images.files import read_pixels
        from metadn_plugin.restoration import Request

    mask = read_pixels(arguments.mask).max(2) > 0 if arguments.mask else None
    request = Request(adapt_settings(arguments), arguments.sigma, Strength(*arguments.strength), arguments.method, mask)
    runner = Runner(plan.record, arguments.weights, request, arguments.format, arguments.device, arguments.overwrite)
    jobs = plan.jobs[rank::ranks]
    outcomes: list[Outcome] = []
    with tqdm(total=len(jobs), unit="image", disable=None, leave=False) as progress:

        def show(outcome: Outcome) -> None:
            outcomes.append(outcome)
            if outcome.entry:
                facts = "done before" if outcome.skipped else summarise(outcome.entry)
                progress.write(f"[{len(outcomes)}/{len(jobs)}] {outcome.job.target}: {facts}")
                sys.stdout.flush()
            else:
                progress.write(f"metadn: error: {outcome.error}", file=sys.stderr)
            progress.update()

        runner.run(jobs, show)
    if arguments.report:
        stem = "metadn-report" + f"-rank{rank}" * (ranks > 1)
        print(f"Report: {write_report(arguments.output, outcomes, runner.recipe, stem)}")
    failures = sum(outcome.entry is None for outcome in outcomes)
    if failures and len(jobs) > 1:
        print(f"metadn: {failures} of {len(jobs)} files failed; the others are done.", file=sys.stderr)
    return int(failures > 0)


def _place_in_launch() -> tuple[int, int]:
    """Only torchrun's own RANK counts: a stray one must not make a lone process skip files."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return 0, 1
    return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
