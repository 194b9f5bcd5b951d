"""Whether a kernel is right: evidence, tolerances and verdicts."""

from .afterwards import check, observe_checks
from .edge_cases import AwkwardCheck, check_awkward
from .evidence import Evidence, recorded
from .judging import judge
from .references import Criteria, Expected, bound, expected_of
from .result import Check
from .stages import StageCheck, check_stages
from .verifying import Verification, verify

__all__ = [
    "AwkwardCheck", "Check", "Criteria", "Evidence", "Expected", "StageCheck", "Verification", "bound",
    "check", "check_awkward", "check_stages", "expected_of", "judge", "observe_checks",
    "recorded", "verify",
]  # fmt: skip
