"""Decides what a notebook exports, and writes the package."""

import importlib.util
import inspect
import json
import keyword
import os
import re
import string
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any
from unittest import mock

from tileworkbench import runtime, standalone
from tileworkbench.compiler import Compilation
from tileworkbench.speed.autotuning import Autotuned, Use
from tileworkbench.speed.fingerprint import reach_of
from tileworkbench.speed.foresight import compilations_of
from tileworkbench.standalone import tunings
from tileworkbench.standalone.launcher import MANIFEST
from tileworkbench.standalone.stand_ins import TUNINGS

from . import cubins, session
from .session import ExportError, Session
from .slicing import Slice, statements_of
from .verifications import TestFile, rehearse

_TEMPLATES = Path(__file__).with_name("templates")
_REQUIREMENTS = {"torch": "torch>=2.9", "cuda-bindings": "cuda-bindings>=12.9"}


@dataclass
class Exported:
    """What was written to `folder`. `notes` say what was left out or is untested, and why."""

    folder: Path
    package: str
    names: list[str] = field(default_factory=list)
    cubins: int = 0
    entries: int = 0
    notes: list[str] = field(default_factory=list)


def export(
    source: Path, folder: Path, *, only: Sequence[str] = (), archs: Sequence[str] = (), force: bool = False
) -> Exported:
    """Runs the notebook or script `source`, and writes a package that is named after `folder` into it.

    It exports the names in `only`, or else every function, class and op that launches a kernel. They get
    cubins for each signature that the run launched, tuned for or verified, for `archs` or else the GPU at
    hand.
    """
    folder = folder.resolve()
    result = Exported(folder, _package_name(folder))
    if folder.exists() and not (folder.is_dir() and (force or not any(folder.iterdir()))):
        raise ExportError(
            f"{folder} exists: name another folder, or add --force to write over the package in it."
        )
    for arch in archs:
        runtime.current_scope().options.updated(arch=arch)  # raises now, and not after the notebook has run
    with session.run(source) as ran:
        with runtime.hidden(), runtime.observe(ran.note_launch):  # hidden, so that nothing is tuned for them
            for verification in ran.verifications:
                rehearse(verification)
        for tuned in reach_of(*_definitions(ran).values()).tuned:
            for use in _uses(tuned):
                call = tuned.bound(tuned.settings_of(use.entry))
                device = use.device if runtime.device() == "cuda" else "cpu"
                ran.compilations.update(dict.fromkeys(compilations_of(call, use.inputs, device)))
        files = _files(ran, result, source.name, only, archs)
        _compare_with_notebook(files, result, ran.namespace)
    _write(files, folder, result.package)
    return result


def _package_name(folder: Path) -> str:
    name = re.sub(r"[-. ]+", "_", folder.name).lower()
    if not (name.isidentifier() and name.isascii()) or keyword.iskeyword(name):
        raise ExportError(
            f"The package is named after its folder, and Python cannot import {name!r}: rename it."
        )
    if name in sys.stdlib_module_names or name in ("torch", "cuda", "tests", "tileworkbench"):
        raise ExportError(
            f"The package is named after its folder, and would hide the module {name}: rename it."
        )
    return name


def _definitions(ran: Session) -> dict[str, Any]:
    """What the notebook has made that can be called, or launched."""
    statements = statements_of(ran.cells)
    made = {name for statement in statements if not statement.is_import for name in statement.binds}
    return {name: value for name, value in ran.namespace.items() if name in made and callable(value)}


def _uses(tuned: Any) -> list[Use]:
    return tuned.current_uses() if isinstance(tuned, Autotuned) else []


def _unproven(tuned: Any) -> list[str]:
    return tuned.unproven() if isinstance(tuned, Autotuned) else []


def _launched_by(ran: Session, values: Iterable[Any]) -> list[Compilation]:
    """The compilations of the kernels that these reach, as long as they still match their source."""

    def nested(code: CodeType) -> Iterator[CodeType]:
        yield code
        for inner in filter(inspect.iscode, code.co_consts):
            yield from nested(inner)

    codes = {id(code) for function in reach_of(*values).functions for code in nested(function.__code__)}
    return [c for c in ran.compilations if id(c.pyfunc.__code__) in codes and c.dependencies.unchanged()]


def _refuse_unproven(value: Any) -> None:
    for tuned in reach_of(value).tuned:
        if not _uses(tuned) and (unproven := _unproven(tuned)):
            raise ExportError(f"{unproven[0]} Settle that in the notebook.")


def _choose_names(ran: Session, result: Exported, only: Sequence[str]) -> list[str]:
    defined, statements = _definitions(ran), statements_of(ran.cells)
    for name in only:
        if name not in defined:
            raise ExportError(f"The notebook defines no function called {name}.")
        if not _launched_by(ran, [defined[name]]):
            raise ExportError(f"{name} launched no kernel, so there is no signature to export: call it once.")
    names = []
    for name in only or [n for n, value in defined.items() if n[0] != "_" and _launched_by(ran, [value])]:
        try:
            Slice(statements, ran.namespace).add([name])
            _refuse_unproven(defined[name])
            names.append(name)
        except ExportError as error:
            if only:
                raise
            result.notes.append(f"Left out {name}: {error}")
    if not names:
        raise ExportError(" ".join(["The notebook launched no kernel that can be exported.", *result.notes]))
    return names


def _tests(ran: Session, result: Exported) -> TestFile:
    tests = TestFile(result.names, Slice(statements_of(ran.cells), ran.namespace, shipped=False))
    exported = {name: set(_launched_by(ran, [ran.namespace[name]])) for name in result.names}
    verified: set[Compilation] = set()
    for verification in ran.verifications:
        used = set(_launched_by(ran, [verification.function]))
        if not used or not used <= set().union(*exported.values()):
            continue
        if not verification.passed:
            result.notes.append(f"A test will fail, as in the notebook: {verification.headline}.")
        try:
            tests.add(verification)
            verified |= used
        except ExportError as error:
            result.notes.append(f"A call of tw.verify became no test: {error}.")
    hosts = [name for name in result.names if not isinstance(ran.namespace[name], runtime.Kernel)]
    for name in hosts or result.names:
        if not exported[name] <= verified:
            tests.add_unverified(name)
            result.notes.append(f"No test checks {name}: call tw.verify on it in the notebook.")
    return tests


def _entries(values: Sequence[Any], result: Exported) -> list[tunings.Entry]:
    """The settings that the package gets."""
    entries = []
    for tuned in reach_of(*values).tuned:
        result.notes += [
            f"{sentence} The package has no entry for that case." for sentence in _unproven(tuned)
        ]
        entries += [use.entry for use in _uses(tuned)]
    if any(entry["device"] == tunings.INTERPRETER for entry in entries):
        result.notes.append(
            "Some settings were tuned on the interpreter: they are right, but not known to be fast."
        )
    return entries


def _files(
    ran: Session, result: Exported, source: str, only: Sequence[str], archs: Sequence[str]
) -> dict[str, bytes]:
    """Every file, by its path in the folder."""
    package, source = result.package, re.sub(r'["\\`\n]', "_", source)  # it stands in docstrings
    names = result.names = _choose_names(ran, result, only)
    values = [ran.namespace[name] for name in names]
    code = Slice(statements_of(ran.cells), ran.namespace)
    code.add(names)
    entries = _entries(values, result)
    result.notes += [
        f"The notebook never launched {kernel.name}, so a call that needs it will raise an error."
        for kernel in reach_of(*values).kernels
        if not _launched_by(ran, [kernel])
    ]
    machine_code = cubins.files(_launched_by(ran, values), archs)
    result.cubins, result.entries = len(machine_code) - 1, len(entries)
    manifest = json.loads(machine_code[MANIFEST])
    requirements = _REQUIREMENTS | {name: name for name in sorted(code.requirements - _REQUIREMENTS.keys())}
    fields = {
        "package": package,
        "distribution": package.strip("_"),
        "source": source,
        "names": ", ".join(names),
        "requirements": json.dumps(list(requirements.values())),
        "requirement_list": " and ".join(requirements),
        "archs": ", ".join(sorted({each["arch"] for variants in manifest.values() for each in variants})),
        "signatures": "\n".join(dict.fromkeys(cubins.described(manifest))),
    }

    def filled(template: str) -> str:
        return string.Template((_TEMPLATES / f"{template}.txt").read_text("utf-8")).substitute(fields)

    heading = [f'"""Kernels and host functions from {source}."""', "\n".join(code.imports)]
    heading.append("from ._workbench import ct, tw")
    texts = {
        "pyproject.toml": filled("pyproject.toml"),
        "README.md": filled("README.md"),
        "tests/conftest.py": filled("conftest.py"),
        f"{package}/__init__.py": f"from .ops import {', '.join(names)}\n\n__all__ = {json.dumps(names)}\n",
        f"{package}/ops.py": "\n\n\n".join(["\n\n".join(filter(None, heading)), *code.body]) + "\n",
        f"{package}/_workbench.py": filled("_workbench.py"),
        f"{package}/{TUNINGS}": tunings.to_text(entries),
    }
    runtime_files = Path(standalone.__file__).parent.glob("*.py")
    return {
        **{path: text.encode() for path, text in texts.items()},
        **{f"{package}/{path}": content for path, content in machine_code.items()},
        **{f"{package}/_standalone/{path.name}": path.read_bytes() for path in runtime_files},
        **_tests(ran, result).files(package, source),
    }


def _compare_with_notebook(
    files: Mapping[str, bytes], result: Exported, namespace: Mapping[str, Any]
) -> None:
    """Imports the package in both of its forms. From source, it must hold the code that the notebook ran."""
    with tempfile.TemporaryDirectory() as draft:
        _write(files, Path(draft), result.package)
        for from_source in "01":
            try:
                package = _imported(Path(draft), result.package, from_source)
            except Exception as error:
                raise ExportError(
                    f"The exported code fails to import, with {type(error).__name__}: {error}. Define "
                    "what it needs in plain statements, above their uses."
                ) from error
        for name in result.names:
            if reach_of(getattr(package, name)).digest != reach_of(namespace[name]).digest:
                raise ExportError(
                    f"{name} would differ from the notebook's, as something that it reads was changed by "
                    "a call or a magic: assign its final value in a plain statement."
                )


def _imported(folder: Path, name: str, from_source: str) -> ModuleType:
    """The package in `folder`, imported without a trace in `sys.modules`."""
    alias = f"_exported_{name}"
    spec: Any = importlib.util.spec_from_file_location(alias, folder / name / "__init__.py")
    package = sys.modules[alias] = importlib.util.module_from_spec(spec)
    try:
        with mock.patch.dict(os.environ, TILEWORKBENCH_FROM_SOURCE=from_source):
            spec.loader.exec_module(package)
    finally:
        for loaded in [each for each in sys.modules if each.partition(".")[0] == alias]:
            del sys.modules[loaded]
    return package


def _write(files: Mapping[str, bytes], folder: Path, package: str) -> None:
    """Other files in the folder are kept, but for the cubins of an earlier export."""
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)
    for old in (folder / package / "cubins").glob("*.cubin"):
        if old.relative_to(folder).as_posix() not in files:
            old.unlink()
