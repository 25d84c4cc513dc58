"""The smaller expressions that might still show a fault."""

from collections.abc import Iterator

from gpudoctor.commands.fuzz.expressions import COLUMNS, UNIFORM, Apply, Expression, Variable, operations_in, parts


def size(expression: Expression) -> tuple[int, int]:
    """Its operations; and then the leaves that are more particular than a variable."""
    particular = sum(
        not isinstance(p, Apply) and (not isinstance(p, Variable) or p.column == UNIFORM) for p in parts(expression)
    )
    return sum(operation.size for operation in operations_in(expression)), particular


def smaller(expression: Expression) -> list[Expression]:
    """Those that one step leads to, the smallest first."""
    used = {part for part in parts(expression) if isinstance(part, Variable)}
    inner = (part for part in parts(expression) if isinstance(part, Apply))
    candidates = dict.fromkeys((*inner, *_with_one_change(expression, used)))
    return sorted((each for each in candidates if isinstance(each, Apply) and size(each) < size(expression)), key=size)


def _with_one_change(expression: Expression, used: set[Variable]) -> Iterator[Expression]:
    variables = [Variable(expression.type, column) for column in range(COLUMNS)]
    yield next((variable for variable in variables if variable not in used), variables[0])
    if not isinstance(expression, Apply):
        return
    operation, operands = expression
    yield from (part for part in parts(expression) if part.type == expression.type and part is not expression)
    yield from (Apply(simpler, operands) for simpler in operation.simpler())
    for at, operand in enumerate(operands):
        for changed in _with_one_change(operand, used):
            yield Apply(operation, (*operands[:at], changed, *operands[at + 1 :]))
