"""A host function that looks its settings up, by the key, the dtypes and the device of each call."""

import functools
import inspect
import json
import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import torch

from . import tunings
from .dry_run import substitute
from .names import identity, plain
from .tunings import Case, Entry, NotTuned

Settings = dict[str, Any]
Inputs = tuple[Any, ...]
Missing = Literal["tune", "nearest", "error"]
MOST_HITS = 4096
"""How many keys a function remembers. Past that, it looks them up in the file again."""


def bucket(size: int) -> int:
    """`size` rounded up to a power of two, so that similar sizes share their tuned settings.

    >>> [tw.bucket(size) for size in (1, 1000, 1024, 1025)]
    [1, 1024, 1024, 2048]
    """
    return 1 << (size - 1).bit_length() if size > 1 else 1


def choices_of(space: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """The values of each setting, given them by name or given a list of their combinations."""
    choices: dict[str, list[Any]] = {}
    if isinstance(space, Mapping):
        for name, values in space.items():
            choices[name] = (
                list(values) if isinstance(values, Iterable) and type(values) is not str else [values]
            )
    elif all(isinstance(config, Mapping) and config for config in space):
        for name, value in (item for config in space for item in config.items()):
            if not any(type(value) is type(old) and value == old for old in choices.setdefault(name, [])):
                choices[name].append(value)
    if not choices or not all(choices.values()):
        raise ValueError(
            'The space needs a candidate: give a dict such as {"TILE": [64, 128]}, or a list of dicts.'
        )
    return choices


def _checked_missing(missing: Any) -> Missing:
    if missing not in ("tune", "nearest", "error"):
        raise ValueError(
            f'missing= and TILEWORKBENCH_AUTOTUNE take "tune", "nearest" or "error", not {missing!r}.'
        )
    return missing


def _shapes(*inputs: Any) -> Inputs:
    """The default key: each array's shape, and every other input that is not a float."""
    return tuple(
        [
            _shapes(*value) if type(value) in (tuple, list) else getattr(value, "shape", value)
            for value in inputs
            if type(value) is not float
        ]
    )


def _kinds(inputs: Sequence[Any]) -> Inputs:
    """The device of the first array, and then the dtype of each."""
    kinds: Inputs = ()
    for value in inputs:
        if (dtype := getattr(value, "dtype", None)) is not None:
            kinds = kinds + (dtype,) if kinds else (getattr(value, "device", None), dtype)
        elif type(value) is tuple or type(value) is list:
            kinds += _kinds(value)[bool(kinds) :]
    return kinds


def _device_name(device: Any) -> str:
    on_gpu = isinstance(device, torch.device) and device.type == "cuda"
    return torch.cuda.get_device_name(device) if on_gpu else tunings.INTERPRETER


class Tuned:
    """Calls `function` with the stored settings that are nearest to its inputs. It never tunes.

    The function's parameters that `space` names are its settings, and the others its inputs. The other
    arguments are those of `tw.autotune`.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        store: Path,
        space: Any,
        key: Callable[..., Any] | None,
        where: Callable[..., Any] | None,
        missing: Missing,
    ) -> None:
        if not inspect.isfunction(function):
            raise TypeError(f"tw.autotune goes on a function that launches kernels, not on {function!r}.")
        functools.update_wrapper(self, function, updated=())
        self.function, self.store, self.name = function, store, identity(function)
        self.space, self.key, self.where, self.missing = space, key, where, _checked_missing(missing)
        self.choices = choices_of(space)
        signature = inspect.signature(function)
        parameters = signature.parameters
        for name in self.choices.keys() - parameters.keys():
            raise ValueError(
                f"The space has {name!r}, so {function.__name__} needs a parameter of that name."
            )
        if any(p.kind not in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) for p in parameters.values()):
            raise TypeError(f"tw.autotune needs plain parameters, but {function.__name__} has * or / ones.")
        inputs = [p for name, p in parameters.items() if name not in self.choices]
        self.__signature__ = signature.replace(parameters=inputs)
        self.input_names = tuple(p.name for p in inputs)
        self._defaults = {p.name: p.default for p in inputs if p.default is not p.empty}
        self._positional = sum(p.kind is not p.KEYWORD_ONLY for p in inputs)
        self._listed = None if isinstance(space, Mapping) else list(map(dict, space))
        self._first = self._listed[0] if self._listed else {n: each[0] for n, each in self.choices.items()}
        asked = inspect.signature(where).parameters.keys() if where else set()
        self._asked = asked & parameters.keys() if asked & set(self.input_names) else set()
        """The parameters of a `where` that reads inputs. The search has answered any other for good."""
        self._key = key or _shapes
        self._for_key = self.picker(self._key)
        self._count = len(inputs) if len(inputs) == self._positional else -1
        self._hits: dict[Any, Callable[..., Any]] = {}
        self._bindings: Sequence[tuple[dict[str, Any], str, Any]] = ()
        """The globals that `_hits` holds good for."""

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        """Every call comes through here, so a hit takes as few steps as it can."""
        if named or len(inputs) != self._count:
            inputs = self.inputs(inputs, named)
        if substitute():  # sizes may be symbols now, and no setting changes the shape of a result
            stored = self.entries()
            return self.bound(self.settings_of(stored[0]) if stored else self._first)(*inputs)
        for namespace, name, value in self._bindings:
            if namespace.get(name) is not value:
                self._hits.clear()
        key = self._key(*self._for_key(inputs)), _kinds(inputs)
        try:
            call = self._hits.get(key)
        except TypeError:
            raise TypeError(f"The key of {self.name} must be numbers or tuples, not {key[0]!r}.") from None
        return (call or self._miss(key, inputs))(*inputs)

    def _miss(self, key: Any, inputs: Inputs) -> Callable[..., Any]:
        if torch.compiler.is_dynamo_compiling():  # it must break its graph here, not trace a search
            return torch.compiler.disable(self._miss)(key, inputs)
        settings, lasting = self._choose(self.case(inputs), inputs)
        call = self.bound(settings)

        def if_allowed(*inputs: Any) -> Any:
            return (call if self.allows(inputs, settings) else self._miss(key, inputs))(*inputs)

        if len(self._hits) >= MOST_HITS:
            self._hits.clear()
        if lasting:
            self._hits[key] = if_allowed if self._asked else call
        return call

    def _choose(self, case: Case, inputs: Inputs) -> tuple[Settings, bool]:
        """The settings for a case, and whether later calls may reuse them."""
        return self.settings_of(self._stored(self.entries(), case, inputs)), True

    def _if_missing(self) -> Missing:
        return _checked_missing(os.environ.get("TILEWORKBENCH_AUTOTUNE") or self.missing)

    def _stored(self, entries: Sequence[Entry], case: Case, inputs: Inputs) -> Entry:
        """The entry for a case where nothing may be tuned."""
        allowed, is_strict = self._allowed(entries, inputs), self._if_missing() == "error"
        if entry := tunings.exact(allowed, case) or (None if is_strict else tunings.nearest(allowed, case)):
            return entry
        if is_strict:
            raise self._not_tuned(case, "missing='error' forbids others")
        raise self._not_tuned(case, "none near it" + " that `where` allows" * (len(allowed) < len(entries)))

    def _not_tuned(self, case: Case, why: str) -> NotTuned:
        return NotTuned(
            f"{self.store} has no settings of {self.name} for {tunings.describe(case)}, and {why}."
        )

    def _allowed(self, entries: Sequence[Entry], inputs: Inputs) -> list[Entry]:
        return [entry for entry in entries if self.allows(inputs, self.settings_of(entry))]

    def allows(self, inputs: Inputs, settings: Settings) -> bool:
        """False if `where` reads the inputs, and refuses these settings for them."""
        if not (self.where and self._asked):
            return True
        values = dict(zip(self.input_names, inputs), **settings)
        return bool(self.where(**{name: values[name] for name in self._asked if name in values}))

    def inputs(self, given: Inputs, named: Mapping[str, Any]) -> Inputs:
        """All the inputs of a call in order, with defaults filled in."""
        rest = self.input_names[len(given) :]
        values = {**self._defaults, **named}
        if len(given) > self._positional or not named.keys() <= set(rest) <= values.keys():
            for name in named.keys() & self.choices.keys():
                raise TypeError(
                    f"{name} is tuned. To set it yourself, call {self.function.__name__}.function."
                )
            self.__signature__.bind(*given, **named)  # raises, and says why
        return (*given, *[values[name] for name in rest])

    def picker(self, function: Callable[..., Any]) -> Callable[[Inputs], Inputs]:
        """Picks the inputs that a function's parameters name. If they name anything else, it picks all."""
        try:
            parameters = inspect.signature(function).parameters
        except ValueError:  # torch's own functions publish no signature
            return tuple
        names = [n for n, p in parameters.items() if n in self.input_names or p.default is p.empty]
        if not set(names) <= set(self.input_names):
            return tuple
        places = [self.input_names.index(name) for name in names]
        if len(places) > 1:
            return operator.itemgetter(*places)
        return operator.itemgetter(slice(places[0], places[0] + 1) if places else slice(0))

    def bound(self, settings: Settings) -> Callable[..., Any]:
        """The function of all the inputs, with these settings."""
        code = self.function.__code__
        if code.co_varnames[: code.co_argcount][: len(self.input_names)] == self.input_names:
            return functools.partial(self.function, **settings)
        return lambda *inputs: self.function(**dict(zip(self.input_names, inputs)), **settings)

    def case(self, inputs: Inputs) -> Case:
        key, kinds = plain(self._key(*self._for_key(inputs))), _kinds(inputs)
        return Case(
            function=self.name,
            device=_device_name(kinds[0] if kinds else None),
            dtypes=plain(kinds[1:]),
            key=key if isinstance(key, list) else [key],
        )

    def entries(self) -> list[Entry]:
        """The stored settings of this function that were shown to be right."""
        return [e for e in tunings.read(self.store) if e["function"] == self.name and not e.get("doubts")]

    def settings_of(self, entry: Entry) -> Settings:
        """An entry's settings as the values of the space, which may be tuples or dtypes."""
        settings = {
            name: value
            for name, stored in entry["settings"].items()
            for value in self.choices.get(name, ())
            if json.dumps(plain(value)) == json.dumps(stored)
        }
        is_whole = settings in self._listed if self._listed else settings.keys() == self.choices.keys()
        if not is_whole or settings.keys() != entry["settings"].keys():
            problem = f"gives {self.name} the settings {json.dumps(entry['settings'])}, which its space lacks"
            raise tunings.DamagedTunings(self.store, problem)
        return settings

    def __repr__(self) -> str:
        return f"<autotuned {self.function.__name__}{self.__signature__}>"
