"""Reads the remarks in which `tileiras` reports its choices."""

from typing import NamedTuple

import yaml


class BackendRemark(NamedTuple):
    outcome: str
    """Passed, Missed, Failure or Analysis."""
    message: str
    line: int


def parse_remarks(text: str) -> list[BackendRemark]:
    remarks = []
    loader = yaml.BaseLoader(text)
    while loader.check_node() and (node := loader.get_node()):
        document = loader.construct_document(node)
        details = {name: value for entry in document.get("Args", ()) for name, value in entry.items()}
        details.pop("RemarkId", None)
        message = details.pop("Remark", document.get("Name", ""))
        if details:
            message += f" ({'; '.join(f'{name.lower()}: {value}' for name, value in details.items())})"
        line = int(document.get("DebugLoc", {}).get("Line", 0))
        remarks.append(BackendRemark(node.tag.lstrip("!"), message, line))
    return sorted(set(remarks), key=lambda remark: (remark.line, remark.message))
