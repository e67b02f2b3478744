"""The heading that identifies one patient's report without naming the patient."""

import hashlib
from dataclasses import dataclass
from datetime import datetime

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.summary import compute_fingerprint

# 32 bits: among 1,000 patients, the chance that any two share a code is 1 in 10,000.
_CODE_DIGIT_COUNT = 8


@dataclass(frozen=True)
class CaseHeader:
    """What the macro `case_header` of patient_parts.html shows.

    Attributes:
        label: The user's label for the patient, or "".
        code: Hexadecimal digest of the atrium's fingerprint. All reports of one surface share it.
        date: When the report was made, in local time with its offset from UTC.
    """

    label: str
    code: str
    date: str

    @property
    def title(self) -> str:
        """The label, if any, and the code, for the page's title."""
        return f"{self.label} (case {self.code})" if self.label else f"case {self.code}"


def make_case_header(atrium: Atrium, case_label: str = "") -> CaseHeader:
    """Make the header of a report on the patient's own `atrium`, dated now."""
    return make_fingerprint_header(compute_fingerprint(atrium), case_label)


def make_fingerprint_header(fingerprint: str, case_label: str = "") -> CaseHeader:
    """Make the header of a report on the atrium with this `fingerprint`, dated now."""
    code = hashlib.sha256(fingerprint.encode()).hexdigest()[:_CODE_DIGIT_COUNT].upper()
    return CaseHeader(case_label.strip(), code, datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %z"))
