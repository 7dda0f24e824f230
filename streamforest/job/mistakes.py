"""Saying what is wrong with a job file, in its own terms."""

import difflib
import re
from collections.abc import Iterator, Mapping
from typing import Any, get_args

import msgspec
from ruamel.yaml.error import MarkedYAMLError

from streamforest.job.fields import Condition, Field
from streamforest.job.sections import Section

_UNUSUAL_SPACE = re.compile(r"[^\S \t\r\n]|\u200b")
# By a part of the parser's message. That may quote the file, which may hold a password, so it is never shown.
_YAML_ADVICE = {
    "character '\\t'": "indent with spaces, not tabs",
    "cannot start any token": "put quotes around a value that starts with a sign such as @, % or >",
    "undefined alias": "put quotes around a value that starts with *",
    "for the tag": "put quotes around a value that starts with !",
    "escape": "put single quotes around a value with a backslash",
    "expected ',' or ']'": "a [ is not closed, or a comma is missing",
    "expected ',' or '}'": "a { is not closed, or a comma is missing",
    "unexpected end of stream": "a quote is not closed",
    "could not find expected ':'": "a key needs a colon and a space after it",
    "mapping values are not allowed": "check the indentation, and put quotes around a value that holds a colon",
    "another document": "a file holds one job, so remove the ---",
}
# For a value of the wrong type, by the last key before it.
_EXAMPLES = {
    "fields": "`fields: [cpu, load]`, or a line such as `sent: {type: counter}` for each, with no dash",
    "where": "`where: {env: prod, status: {min: 500}}`, with quotes around a date or a path that is a number",
    "from": "`from: cpu.usage_user`",
    "by": "`by: path` or `by: [device, direction]`",
    "take": "`take: mean` or `take: p95`",
    "of": "`of: [used, total]`",
    "keep": "`keep: [payment_id]`",
    "entity": "`entity: host` or `entity: [host, container]`",
}
_PLAIN_WORDS = {"object": "mapping", "array": "list", " | null": ""}


def explain_yaml(error: MarkedYAMLError, text: str) -> str:
    """The line, and what to do there."""
    problem = str(error.problem)
    line = error.problem_mark.line + 1
    lines = text.split("\n")[:line]
    odd_lines = [number for number, own in enumerate(lines, 1) if _UNUSUAL_SPACE.search(own.partition("#")[0])]
    if "duplicate key" in problem:
        advice = problem.partition(" with value ")[0]
    elif odd_lines:
        line = odd_lines[0]
        advice = "it has a no-break space or the like, as text from a web page may: type a plain space"
    else:
        known = (advice for part, advice in _YAML_ADVICE.items() if part in problem)
        advice = next(known, "check the indentation, and that each key has a colon and a space after it")
        was_left_open = re.search("while (parsing a flow|scanning a (quoted|simple))", str(error.context))
        if was_left_open and error.context_mark:
            line = error.context_mark.line + 1
    return f"line {line}: not valid YAML: {advice}"


def explain_mistake(message: str, job: type[Section]) -> str:
    """Reword msgspec's message in the job file's terms."""
    problem, _, place = message.partition(" - at ")
    section = place.rpartition("$")[2].strip(".`")
    choices_by_key = dict(list_keys(job))
    if match := re.fullmatch(r"Object (contains unknown|missing required) field `(.*)`", problem, re.DOTALL):
        key = f"{section}.{match[2]}".lstrip(".")
        if match[1] == "missing required":
            return f"`{key}` is required"
        return f"unknown key {key!r}{_advise_on_key(section, match[2], list(choices_by_key))}"
    if problem.startswith("Invalid enum value"):
        problem = f"{problem.removeprefix('Invalid enum value ')} is not one of {choices_by_key.get(section)}"
    if not section:
        return problem
    if problem.startswith("Expected `"):
        for theirs, ours in _PLAIN_WORDS.items():
            problem = problem.replace(theirs, ours)
        if example := _EXAMPLES.get(section.rpartition("].")[2].partition("[")[0]):
            problem += f"; for example {example}"
    return f"`{section}`: {problem}"


def _advise_on_key(section: str, key: str, known: list[str]) -> str:
    if _UNUSUAL_SPACE.search(key):
        return ": it has a no-break space or the like, so type a plain space"
    if ":" in key:
        return ": a colon needs a space after it"
    if section.endswith("where[...]"):
        return ": a condition has min, max, prefix or not, and a nested path is written as `tags.cpu: cpu-total`"
    if section == "fields[...]" and key in known:
        return ": it belongs to the whole job, not to a field"
    if not section and f"fields[...].{key}" in known:
        return ": it belongs to a field, not to the whole job"
    close = difflib.get_close_matches(f"{section}.{key}".lstrip("."), known, 1)
    return f"; did you mean {close[0]!r}?" if close else ""


def name_field(message: str, fields: Any) -> str:
    """msgspec does not say which key of a mapping is at fault."""
    if not isinstance(fields, Mapping):
        return message
    for name, settings in fields.items():
        try:
            msgspec.convert(settings, Field | None)
        except msgspec.ValidationError:
            return message.replace("fields[...]", f"fields.{name}")
    return message


def list_keys(section: type[Section], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each dotted key, with its choices if it has any."""
    for setting in msgspec.structs.fields(section):
        options = list(_unfold(setting.type))
        yield prefix + setting.encode_name, ", ".join(option for option in options if isinstance(option, str))
        for option in options:
            if isinstance(option, type) and issubclass(option, Section) and option not in (Field, Condition):
                yield from list_keys(option, f"{prefix}{setting.name}.")
    if not prefix:
        yield from list_keys(Field, "fields[...].")


def _unfold(annotation: Any) -> Iterator[Any]:
    """An annotation and all that is within it, such as a union's members and a literal's values."""
    yield annotation
    for argument in get_args(annotation):
        yield from _unfold(argument)
