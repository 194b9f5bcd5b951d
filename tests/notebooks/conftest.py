"""The tutorials are the longest tests, so they start first."""


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: "nbval" not in getattr(item, "fixturenames", ()))
