from streamforest import Job
from streamforest.runtime.rehearsal import rehearse


def test_made_up_records_raise_no_warning(caplog):
    fields = {"a": None, "b": {"type": "category"}, "c": {"type": "counter"}, "d": {"type": "vector", "size": 3}}
    rehearse(Job.from_dict({"name": "any", "fields": fields}))
    assert caplog.messages == []
