import pytest

from streamforest import Job
from streamforest.errors import JobError

SMALLEST = "name: hosts\nfields: [cpu, memory]\n"


def load(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "job.yaml"
    path.write_bytes(text.encode(encoding))
    return Job.from_file(path)


def test_defaults(tmp_path):
    job = load(tmp_path, SMALLEST)
    assert (job.output_topic, job.dead_letter_topic) == ("hosts.scores", "hosts.dead")
    assert (job.threshold, job.metrics.host, job.input.format) == (3, "127.0.0.1", "json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same_job(tmp_path, encoding):
    assert load(tmp_path, SMALLEST.replace("\n", "\r\n"), encoding) == load(tmp_path, SMALLEST)


def test_fields_may_be_a_mapping_and_sections_may_be_empty(tmp_path):
    job = load(tmp_path, "name: a\nfields:\n  on:\n  no: {type: number}\noutput:\n  # topic: b\n")
    assert list(job.fields) == ["on", "no"]


@pytest.mark.parametrize(("text", "seconds"), [("90", 90), ("1.5", 1.5), ("15m", 900), ("2 h", 7200), ("1w", 604800)])
def test_durations(tmp_path, text, seconds):
    assert load(tmp_path, f"{SMALLEST}window: {{half_life: {text}}}").window.half_life == seconds


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: a\nfeilds: [x]", "unknown key 'feilds'; did you mean 'fields'?"),
        (SMALLEST + "output: {embeding: true}", "did you mean 'output.embedding'?"),
        (SMALLEST + "topic: in", "did you mean 'input.topic'?"),
        (SMALLEST + "treshold:", "unknown key 'treshold'"),
        ("name: a", "`fields` is required"),
        ("name: a\nfields: []", "must name 1 to"),
        ("name: a\nfields: [x, x]", "'x' more than once"),
        ("name: a\nfields: x", "`fields`: Expected `mapping | list`, got `str`"),
        ("name: a b\nfields: [x]", "`name` must be"),
        (SMALLEST + "input: {format: xml}", "'xml' is not one of json, msgpack"),
        (SMALLEST + "input: {topic: hosts.scores}", "need a topic each"),
        (SMALLEST + "labels: {field: y, topic: hosts.dead}", "`labels.topic` must not be"),
        (SMALLEST + "labels: {field: y, estimator: x}", "is not one of bagging, random_forest"),
        ("name: a\nfields: {v: {type: vector, size: 2}, 'v[1]': }", "more than once"),
        ("name: a\nfields: {x: , y: {type: countr}}", "`fields.y.type`: 'countr' is not one of number"),
        ("name: a\nfields:\n\t- x", "not tabs"),
        (SMALLEST + "labels: {field: cpu}", "the head would read it"),
        (SMALLEST + """labels: {topic: late, field: 'a"b'}""", "cannot name a field"),
        (SMALLEST + "window: {half_life: soon}", "`window.half_life`: Expected a positive duration"),
        (SMALLEST + "threshold: .nan", "`threshold`"),
        (SMALLEST + "name: again", 'line 3: not valid YAML: found duplicate key "name"'),
        (SMALLEST + "input:\n\ttopic: a", "line 4: not valid YAML"),
        (SMALLEST + "kafka: !!python/object:os.system {}", "line 3"),
        ("name:\xa0a\n# note\ntime:\xa0ts  # note\nentity: host", "line 1: not valid YAML: it has a no-break space"),
        ("name: a\nfields:\n\xa0\xa0cpu:", "no-break space"),
        ("name: a\nfields: [a, b\ntime: x", "line 2: not valid YAML: a [ is not closed"),
        ("name: a\ntime:ts\nfields: [a]", "line 2: not valid YAML: a key needs a colon and a space"),
        ("name: a\nfields:\n  a:\n b:", "line 4: not valid YAML: check the indentation"),
        (SMALLEST + "time: @timestamp", "line 3: not valid YAML: put quotes around"),
        (SMALLEST + "where: {status: {gte: 500}}", "a condition has min, max, prefix or not"),
        (SMALLEST + "where: {status: {min:500}}", "a colon needs a space"),
        (SMALLEST + "by: path", "it belongs to a field"),
        ("name: a\nfields: {a: {every: 1m}}", "it belongs to the whole job"),
        ("name: a\nfields: {a: {where: status=500}}", "`fields.a.where`: Expected `mapping`, got `str`; for example"),
        ("name: a\nfields: {a: {take: 95}}", "`take: p95`"),
        ("name: a\nfields: {a: {from: [x]}}", "`from: cpu.usage_user`"),
        ("name: a\nfields: {a: {by: [1]}}", "`by: path`"),
        (r'{name: a, fields: [b], input: {format: "\ud800"}}', "surrogate"),
        ("", "a job is a YAML mapping"),
        ("[" * 5_000, "job.yaml"),
    ],
)
def test_a_mistake_is_named_in_one_line(tmp_path, text, message):
    with pytest.raises(JobError) as error:
        load(tmp_path, text)
    assert message in str(error.value)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    "value", ["*hunter2", "!hunter2 x", "'hunter2", "hunter2\n  password: hunter2", "!!int hunter2"]
)
def test_a_broken_file_does_not_quote_its_secrets(tmp_path, value):
    with pytest.raises(JobError) as error:
        load(tmp_path, f"{SMALLEST}kafka:\n  password: {value}\n")
    assert "hunter2" not in str(error.value)


def test_printing_a_job_leaves_out_its_secrets(tmp_path):
    assert "hunter2" not in repr(load(tmp_path, SMALLEST + "kafka: {sasl_plain_password: hunter2}"))
