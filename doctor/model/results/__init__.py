"""What the commands conclude: one module for each, so that a command that is not in use costs nothing at start-up."""


class Result:
    """All that one command has to say. The module in `report.outlines` with its module's name puts it into words."""

    __slots__ = ()
