"""Which work goes to the caller's executor."""

from concurrent.futures import Executor, Future

from studies import assessed, only, says, study_of

import leakgauge as lg


class Counting(Executor):
    tasks = 0

    def submit(self, function, *args):
        self.tasks, future = self.tasks + 1, Future()
        future.set_result(function(*args))
        return future


def test_exact_sums_use_the_executor_or_say_why_not():
    executor, study = Counting(), study_of("poisson(1 + s)")
    assert assessed(study, executor=executor) == assessed(study)
    assert executor.tasks
    assert says(only(lg.bounds(study, executor=executor)), "on this machine")
    local = study_of("poisson(f(s))", functions={"f": lambda s: s + 1})
    row = assessed(local, executor=executor)
    assert row.total == assessed(study).total
    assert says(row, "stay on this machine")
