"""Runs jobs through any `concurrent.futures.Executor`, even if their kernels were written in a notebook."""

import inspect
import io
import linecache
import marshal
import pickle
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor, as_completed
from typing import Any, TypeVar

import cloudpickle

from tileworkbench import runtime

Result = TypeVar("Result")


class _Pickler(cloudpickle.Pickler):
    """Also gathers the source of each function, which the compiler reads and a worker may not have."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.sources: dict[str, list[str]] = {}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, runtime.Kernel):
            return _kernel, (value.function, vars(value.hints))
        if inspect.iscode(value):  # cloudpickle would drop its file's name
            self.sources[value.co_filename] = linecache.getlines(value.co_filename)
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


def _kernel(function: Callable[..., Any], hints: dict[str, Any]) -> runtime.Kernel:
    return runtime.Kernel(function, **hints)


def _packed(job: Callable[[], Any]) -> tuple[bytes, dict[str, list[str]]]:
    pickler = _Pickler(file := io.BytesIO())
    pickler.dump(job)
    return file.getvalue(), pickler.sources


def _run_packed(job: bytes, sources: dict[str, list[str]]) -> bytes:
    for file, lines in sources.items():
        if lines and linecache.getlines(file) != lines:
            linecache.cache[file] = (sum(map(len, lines)), None, lines, file)
    return cloudpickle.dumps(_attempt(lambda: pickle.loads(job)()))


def _attempt(job: Callable[[], Result]) -> Result | str:
    """An error comes back as text, since it may hold what cannot be sent."""
    try:
        return job()
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def outcomes(
    jobs: Sequence[Callable[[], Result]], executor: Executor | None
) -> Generator[tuple[int, Result | str], None, None]:
    """Each job's position with its result or its error's text, as it ends. Closing this cancels the rest."""
    futures = {}
    try:
        for number, job in enumerate(jobs):
            if executor is None:
                yield number, _attempt(job)
            else:
                futures[executor.submit(_run_packed, *_packed(job))] = number
        for future in as_completed(futures):
            yield futures[future], _attempt(lambda: pickle.loads(future.result()))  # noqa: B023 (called at once)
    finally:
        for future in futures:
            future.cancel()
