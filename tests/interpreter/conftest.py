import numpy as np
import pytest

import tileworkbench as tw
from tileworkbench import interpreter, runtime
from tileworkbench.interpreter import scheduler


@pytest.fixture(params=[1, 3, 8192], ids=lambda lanes: f"{lanes} lanes")
def run(request, monkeypatch):
    """Runs a kernel's first and last stages, at each batch size, and checks that they agree."""
    monkeypatch.setattr(scheduler, "_MOST_LANES", request.param)
    monkeypatch.setattr(scheduler, "_MOST_WAITING_LANES", request.param)

    def launch(kernel, grid, *args):
        stages = tw.compile(kernel, args).stages
        copies, printed = runtime.sandbox.copy(args), []
        values, memory = runtime.host_arguments(kernel, args)
        interpreter.run(stages[0].function, grid, values, memory, output=printed.append)
        values, other_memory = runtime.host_arguments(kernel, copies)
        interpreter.run(stages[-1].function, grid, values, other_memory, output=lambda text: None)
        for arg, copy in zip(args, copies):
            if isinstance(arg, np.ndarray):
                np.testing.assert_array_equal(arg, copy)
                assert arg[arg == 0].tobytes() == copy[arg == 0].tobytes(), "a zero changed its sign"
        return "".join(printed)

    return launch
