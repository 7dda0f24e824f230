"""What `streamforest check` does."""

from itertools import groupby

import click

from streamforest.job import Job
from streamforest.plugins.checks import run_checks
from streamforest.plugins.guard import PluginError
from streamforest.runtime.memory_limit import find_memory_limit


def show_checks(job: Job) -> None:
    if not job.plugins:
        click.echo("the job is valid, and names no plugin")
    click.echo(f"give each replica a memory limit of {find_memory_limit(job)}Mi")
    n_failed = 0
    for plugin, results in groupby(run_checks(job), lambda result: result.plugin):
        click.echo(plugin)
        for result in results:
            click.echo(f"  FAILED  {result.check}: {result.problem}" if result.problem else f"  ok      {result.check}")
            n_failed += result.problem is not None
    if n_failed:
        raise PluginError(f"{n_failed} of the checks failed")
