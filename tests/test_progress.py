from types import SimpleNamespace

import pytest
from support import wait_until

from thinslice import progress
from thinslice.store.jobs import _grouped


@pytest.mark.parametrize(("may_resume", "left"), [(False, "about 84 s left"), (True, "about 8 s left")])
def test_two_jobs_that_end_together_do_not_promise_a_quick_end(monkeypatch, may_resume, left):
    clock, lines = iter([0, 20, 21, 22]), []
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(progress, "LOG_EVERY_SECONDS", 0.01)
    monkeypatch.setattr(progress, "say", lines.append)
    with progress.stage("Working", may_resume=may_resume) as update:
        update(0.1, "one")
        update(0.2, "two")
        assert wait_until(lambda: [line for line in lines if "two" in line])[0] == f"Working: 20%, two, {left}"


def test_the_first_job_is_one_clip_so_that_a_figure_comes_soon():
    groups = _grouped([1000] * 5000)
    assert len(groups[0]) == 1 and max(map(len, groups)) > 1 and sum(groups, []) == list(range(5000))
