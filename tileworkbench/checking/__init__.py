"""Whether a kernel is right: evidence, tolerances and verdicts."""

from .edge_cases import AwkwardCheck, check_awkward
from .history import observe_checks
from .judging import Check, check
from .stages import StageCheck, check_stages

__all__ = ["AwkwardCheck", "Check", "StageCheck", "check", "check_awkward", "check_stages", "observe_checks"]
