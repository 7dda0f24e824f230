"""The console's pages."""

import glob
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os.path import commonprefix
from threading import Lock
from typing import Any, NamedTuple

from flask import Flask, Response, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from streamforest.cli.console.guard import guard
from streamforest.errors import InputError, StreamforestError
from streamforest.job import Duration
from streamforest.online.verdicts.verdict import Verdict
from streamforest.runtime.oncall.desk import LONGEST_NOTE, Desk, find_standings
from streamforest.runtime.oncall.incidents import Story
from streamforest.runtime.pages.assets import make_environment, read_script, read_style

_LISTED = 50  # At a time.
_OTHERS_LISTED = 5
_LONGEST_REQUEST_BYTES = 64 << 10
_TAG_PREFIX = "tag:"  # Of a form's fields.


class _Listed(NamedTuple):
    shown: Sequence[Any]
    total: int
    end: int
    n_left: int


def make_app(desk: Desk, token: str | None) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = _LONGEST_REQUEST_BYTES
    app.jinja_env = make_environment(desk.job)  # type: ignore[assignment]
    app.jinja_env.globals |= {"url_for": url_for, "request": request, "longest_note": LONGEST_NOTE}
    guard(app, desk.job.incidents.console, token)
    pages = _Pages(desk)
    app.get("/")(pages.incidents)
    app.get("/incidents/<name>")(pages.incident)
    app.get("/incidents/<name>/plots")(pages.plots)
    app.get("/verdicts")(pages.verdicts)
    app.post("/incidents/<name>/accept")(pages.accept)
    app.post("/incidents/<name>/dismiss")(pages.dismiss)
    app.post("/mute")(pages.mute)
    app.post("/undo")(pages.undo)
    app.add_url_rule("/style.css", "style", lambda: Response(read_style(), mimetype="text/css"))
    app.add_url_rule("/script.js", "script", lambda: Response(read_script(), mimetype="text/javascript"))
    app.register_error_handler(StreamforestError, _show_failure)
    app.register_error_handler(HTTPException, _show_refusal)
    return app


class _Pages:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._desk_lock = Lock()
        self._replay_lock = Lock()  # One at a time, which bounds the memory.

    def incidents(self) -> ResponseReturnValue:
        query = request.args.get("q", "").strip()
        with self._look() as desk:
            stories = desk.stories.list_leading()[::-1]
            if query:
                stories = [story for story in stories if _mentions(story, query.casefold())]
            standings = find_standings(desk.verdicts.values(), desk.now())
            return self._render(
                "incidents",
                query=query,
                has_run=desk.has_run,
                still_open=_list([story for story in stories if story.is_open], "open"),
                closed=_list([story for story in stories if not story.is_open], "closed"),
                n_mutes=sum(verdict.kind == "mute" and standing == "in force" for verdict, standing in standings),
            )

    def incident(self, name: str) -> ResponseReturnValue:
        with self._look() as desk:
            story = self._find(name)
            standings = find_standings(desk.verdicts.values(), desk.now())
            own = [] if story.latest.kind == "fleet" else desk.stories.find_overlapping(story.subject, 0, math.inf)
            return self._render(
                "incident",
                story=story,
                event=story.summarise(),
                fleet=desk.stories.by_id.get(story.group or ""),
                members=_list(list(story.members.values()), "members"),
                others=[other for other in reversed(own) if other is not story][:_OTHERS_LISTED],
                standings=[each for each in standings if each[0].incident in (story.id, story.group or story.id)],
                pattern=_propose_pattern(story),
            )

    def plots(self, name: str) -> ResponseReturnValue:
        from streamforest.cli.console.plots import choose_plotted, plot_incident  # Slow to import, and lists lack it.

        if not self._replay_lock.acquire(blocking=False):
            abort(429, "Another incident is being replayed.")
        try:
            with self._look() as desk:
                story = self._find(name)
                plotted = choose_plotted(story)
                verdicts = list(desk.verdicts.values())
            return self._render("plots", story=story, **plot_incident(desk, story, plotted, verdicts))
        finally:
            self._replay_lock.release()

    def verdicts(self) -> ResponseReturnValue:
        with self._look() as desk:
            newest_first = find_standings(desk.verdicts.values(), desk.now())[::-1]
            standings = [each for each in newest_first if each[0].kind != "undo"]
            standings.sort(key=lambda each: each[1] not in ("in force", "to come"))
            given = desk.verdicts.get(request.args.get("given", ""))
            return self._render("verdicts", standings=_list(standings, "from"), given=given)

    def accept(self, name: str) -> ResponseReturnValue:
        with self._look() as desk:
            return _confirm(desk.accept(self._find(name).id, request.form.get("note", "")))

    def dismiss(self, name: str) -> ResponseReturnValue:
        with self._look() as desk:
            return _confirm(desk.dismiss(self._find(name).id, request.form.get("note", "")))

    def mute(self) -> ResponseReturnValue:
        form = request.form
        tags = {name.removeprefix(_TAG_PREFIX): value for name, value in form.items() if name.startswith(_TAG_PREFIX)}
        try:
            seconds = Duration.parse(form["for"])
        except ValueError as error:
            raise InputError(str(error)) from None
        with self._look() as desk:
            return _confirm(desk.mute(form["pattern"], tags, seconds, form.get("note", "")))

    def undo(self) -> ResponseReturnValue:
        with self._look() as desk:
            return _confirm(desk.undo(request.form["verdict"], ""))

    @contextmanager
    def _look(self) -> Iterator[Desk]:
        with self._desk_lock:
            self._desk.refresh()
            yield self._desk

    def _find(self, name: str) -> Story:
        if name not in self._desk.stories.by_id:
            topic = self._desk.job.incident_topic
            abort(404, f"{topic} has no incident with this id. A new one takes a few seconds, and old ones expire.")
        return self._desk.stories.by_id[name]

    def _render(self, page: str, **values: Any) -> str:
        return render_template(f"console/{page}.html", now=self._desk.now().timestamp(), **values)


def _list(entries: Sequence[Any], parameter: str) -> _Listed:
    start = max(request.args.get(parameter, 0, int), 0)
    end = start + _LISTED
    return _Listed(entries[start:end], len(entries), end, max(len(entries) - end, 0))


def _mentions(story: Story, query: str) -> bool:
    event = story.latest
    texts = [event.id, event.kind, event.entity or "", *(str(reason["field"]) for reason in event.reasons)]
    texts += map("=".join, event.tags.items())
    return any(query in text.casefold() for text in texts) or any(
        _mentions(member, query) for member in story.members.values()
    )


def _propose_pattern(story: Story) -> str:
    """For a mute: the entity alone, or all whose names start as the members' do."""
    if story.latest.entity is not None:
        return glob.escape(story.latest.entity)
    names = [member.latest.entity or "" for member in story.members.values()]
    return glob.escape(commonprefix(names)) + "*"  # noqa: RUF071 (They are not paths.)


def _confirm(verdict: Verdict) -> ResponseReturnValue:
    return redirect(url_for("verdicts", given=verdict.id), 303)


def _show_failure(error: StreamforestError) -> ResponseReturnValue:
    message = str(error)
    heading = "Nothing was done" if request.method == "POST" and isinstance(error, InputError) else "That failed"
    page = render_template("console/error.html", heading=heading, message=f"{message[:1].upper()}{message[1:]}.")
    return page, 400 if isinstance(error, InputError) else 503


def _show_refusal(error: HTTPException) -> ResponseReturnValue:
    return render_template("console/error.html", heading=error.name, message=error.description), error.code or 500
