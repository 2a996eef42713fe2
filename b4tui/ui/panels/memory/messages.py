"""Where a view asks the panel to take the user."""

from __future__ import annotations

from dataclasses import dataclass

from textual.message import Message


@dataclass
class CandidateChosen(Message):
    record_id: str


@dataclass
class RecordChosen(Message):
    record_id: str
