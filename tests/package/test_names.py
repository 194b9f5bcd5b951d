"""The names that programs import."""

import pkgutil

import tileworkbench as tw


def test_no_submodule_can_shadow_a_function():
    # Importing a submodule binds its name in the package, over any function of that name.
    assert not {module.name for module in pkgutil.iter_modules(tw.__path__)} & set(tw.__all__)


def test_measure_holds_the_checks_and_the_timings():
    from tileworkbench import measure

    for name in ("check", "check_awkward", "check_stages", "bench", "sweep", "tune"):
        assert getattr(measure, name) is getattr(tw, name)
