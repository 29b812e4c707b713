"""What an examination yields."""

from dataclasses import dataclass
from enum import StrEnum, auto


class Severity(StrEnum):
    OK = auto()
    NOTE = auto()  # worth knowing, or could not be checked
    PROBLEM = auto()


@dataclass(frozen=True)
class Finding:
    severity: Severity
    subject: str
    text: str
    remedies: tuple[str, ...] = ()


@dataclass(frozen=True)
class Fact:
    name: str
    value: str
    origin: str = ""
