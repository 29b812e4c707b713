"""The results that `doctor` prints."""

from dataclasses import dataclass
from enum import StrEnum, auto


class Severity(StrEnum):
    """How serious a finding is. Any problem makes `doctor` exit with 1."""

    OK = auto()
    NOTE = auto()  # The finding is worth knowing, or the check could not be made.
    PROBLEM = auto()


@dataclass(frozen=True)
class Finding:
    """The result of one check, with the ways to fix what it found."""

    severity: Severity
    subject: str
    text: str
    remedies: tuple[str, ...] = ()


@dataclass(frozen=True)
class Fact:
    """One thing that discovery found, and where it came from."""

    name: str
    value: str
    origin: str = ""
