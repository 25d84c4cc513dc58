"""The time that a whole run may take."""

import math
from dataclasses import dataclass

from gpudoctor.model.facts import Facts


@dataclass(slots=True)
class Deadline:
    """The limit, and how far the run has come: all that can be reported if it is cut short."""

    seconds: float = math.inf
    stage: str = "Starting"
    facts: Facts | None = None
