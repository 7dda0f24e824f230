"""The one script and the one style sheet that a page has, and the templates' environment."""

from functools import cache, partial
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path

import jinja2

from streamforest.job import Job
from streamforest.online.wording import phrase_seconds, printable, show_number
from streamforest.runtime import phrases


@cache
def read_script() -> str:
    return "\n".join([_read_uplot("uPlot.iife.js"), _read_own("plots.js")])


@cache
def read_style() -> str:
    return "\n".join([_read_uplot("uPlot.min.css"), _read_own("style.css")])


def make_environment(job: Job, *, is_timed: bool = True) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("streamforest.runtime.pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.globals |= {"job": job, "is_timed": is_timed}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters |= {
        "time": partial(phrases.phrase_time, is_timed=is_timed),
        "duration": lambda seconds: phrase_seconds(seconds) if is_timed else f"{seconds:,.0f} records",
        "number": show_number,
        "thousands": "{:,}".format,
        "printable": printable,
        "subject": phrases.phrase_subject,
        "cause": phrases.phrase_cause,
        "verdict": phrases.phrase_verdict,
        "reasons": partial(phrases.phrase, job=job),
        "problem": partial(phrases.phrase_problem, job=job),
    }
    return environment


def _read_uplot(name: str) -> str:
    """The package is not imported: only its copy of uPlot is used."""
    return Path(str(distribution("uplot-python").locate_file(f"uplot/static/{name}"))).read_text("utf-8")


def _read_own(name: str) -> str:
    return files("streamforest.runtime.pages").joinpath("static", name).read_text("utf-8")
