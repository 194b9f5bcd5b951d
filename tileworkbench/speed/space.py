"""The settings that a search may try."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tileworkbench.checking.references import required_parameters
from tileworkbench.standalone.tuned import choices_of

Point = tuple[int, ...]
"""For each setting, the position of a value among its choices. -1 leaves the setting out."""

MOST_LISTED = 20_000
"""A larger product of choices is sampled, and never gone through."""


class Config(dict[str, Any]):
    """A candidate's settings, as `config["TILE"]` or `config.TILE`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"{name!r} is not searched; the space has {', '.join(self)}.")
        return self[name]

    def names_for(self, function: Callable[..., Any]) -> list[str] | None:
        """The settings that a function's parameters name; None if it takes the whole config."""
        names = required_parameters(function)
        return names if set(names) <= self.keys() else None

    def given_to(self, function: Callable[..., Any]) -> Any:
        names = self.names_for(function)
        return function(self) if names is None else function(**{name: self[name] for name in names})

    def __str__(self) -> str:
        return ", ".join(f"{name}={value!r}" for name, value in self.items())


class Space:
    """Every combination of the values of a dict, or else the dicts of a list, that `where` accepts."""

    def __init__(
        self,
        space: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        where: Callable[..., Any] | None = None,
    ) -> None:
        self._given = None if isinstance(space, Mapping) else list(space)
        self.choices = choices_of(space if self._given is None else self._given)
        self._where = where
        self.shape = tuple(map(len, self.choices.values()))

    def _allows(self, config: Config) -> bool:
        return self._where is None or bool(config.given_to(self._where))

    def first(self) -> Config:
        """Some config that is allowed."""
        random = np.random.default_rng(0)
        for count in (100, MOST_LISTED):
            for point in self.sample(count, (), random):
                return self.config(point)
        raise ValueError("The space needs a candidate, but `where` allows none.")

    def config(self, point: Point) -> Config:
        pairs = zip(self.choices.items(), point)
        return Config({name: values[index] for (name, values), index in pairs if index >= 0})

    def point(self, config: Mapping[str, Any]) -> Point:
        def position(name: str, values: list[Any]) -> int:
            if name not in config:
                return -1
            same = (type(value) is type(config[name]) and value == config[name] for value in values)
            return next(i for i, found in enumerate(same) if found)

        return tuple(itertools.starmap(position, self.choices.items()))

    def __iter__(self) -> Iterator[Config]:
        points = itertools.product(*map(range, self.shape))
        configs = map(self.config, points) if self._given is None else map(Config, self._given)
        return filter(self._allows, configs)

    @cached_property
    def _points(self) -> list[Point] | None:
        if self._given is None and math.prod(self.shape) > MOST_LISTED:
            return None
        return list(dict.fromkeys(map(self.point, self)))

    @property
    def size(self) -> int:
        """How many candidates there are. In a space too large to list, those not allowed count too."""
        return math.prod(self.shape) if self._points is None else len(self._points)

    def sample(self, count: int, around: Sequence[Point], random: np.random.Generator) -> list[Point]:
        """All of a small space. Of a large one, `count` points at random and the neighbours of `around`."""
        if self._points is not None:
            return self._points
        drawn = random.integers(self.shape, size=(count, len(self.shape))).tolist()
        near = [
            (*point[:axis], index, *point[axis + 1 :])
            for point in around
            for axis, length in enumerate(self.shape)
            for index in range(length)
        ]
        points = dict.fromkeys([*map(tuple, drawn), *near])
        return [point for point in points if self._allows(self.config(point))]
