"""What `diff` concludes."""

from dataclasses import dataclass

from gpudoctor.model.report import Change


@dataclass(frozen=True, slots=True)
class Difference:
    """The result of `diff`."""

    a: str
    b: str
    differences: tuple[Change, ...]
    # What only one of them examined.
    not_compared: tuple[str, ...] = ()
