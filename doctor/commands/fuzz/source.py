"""Expressions as C++: many in one file to be tried, or one as a stand-alone program."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gpudoctor.commands.fuzz.expressions import (
    COLUMN_BYTES,
    F16,
    ROWS,
    UNIFORM,
    Apply,
    Array,
    Constant,
    Expression,
    Inputs,
    Type,
    Variable,
    literal,
    offset_of,
    parts,
    variable_names,
)
from gpudoctor.model.report import Side

SUFFIXES: dict[Side, str] = {"host": ".cpp", "device": ".cu"}
_HOST_HEADERS = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>"
_HALF_HEADER = "#include <cuda_fp16.h>"
# Its arguments are the file of inputs, the file for the results, and n.
_HOST_MAIN = """int main(int, char** arguments) {{
  static void (*const volatile programs[])(const char*, char*, int) = {{{names}}};
  char *in = (char*)malloc({input_bytes}), *out = (char*)calloc({count}, {column});
  FILE *inputs = fopen(arguments[1], "rb"), *results = fopen(arguments[2], "wb");
  int n = 0;
  for (const char* digit = arguments[3]; *digit; ++digit) n = n * 10 + (*digit - '0');
  if (!inputs || !results || fread(in, {input_bytes}, 1, inputs) != 1) return 2;
  for (int i = 0; i < {count}; ++i) programs[i](in, out + i * {column}l, n);
  return fwrite(out, {column}, {count}, results) != {count} || fclose(results) != 0;
}}"""
_ON_DEVICE = """template <class T> static T* on_gpu(const void* values, size_t bytes) {
  void* copy = 0;
  cudaMalloc(&copy, bytes);
  cudaMemcpy(copy, values, bytes, cudaMemcpyHostToDevice);
  return (T*)copy;
}
"""
_ON_HOST = """template <class T> static T* copy_of(const void* values, size_t bytes) {
  return (T*)memcpy(malloc(bytes), values, bytes);
}

// Nothing is freed, which -fsanitize=address is not to count as a fault.
extern "C" int __lsan_is_turned_off() { return 1; }
"""
_INFINITY = {16: 0x7C00, 32: 0x7F800000, 64: 0x7FF0000000000000}


class _Code(NamedTuple):
    declarations: list[str]
    statements: list[str]
    result: str


def _code(expression: Expression, names: Mapping[Variable, str], prefix: str) -> _Code:
    """A statement for each operation. The variables are in scope."""
    declarations: list[str] = []
    statements: list[str] = []

    def emit(part: Expression) -> str:
        if not isinstance(part, Apply):
            return names[part] if isinstance(part, Variable) else literal(part)
        operands, operation = [emit(operand) for operand in part.operands], part.operation
        out = f"t{len(statements) + 1}"
        unique = {"out": out, "id": f"{prefix}{out}"}
        statement = f"{operation.result.cpp} {out} = {operation.cpp}; {operation.then}".format(*operands, **unique)
        statements.append(statement.rstrip())
        if operation.declarations:
            declarations.append(operation.declarations.format(**unique))
        return out

    return _Code(declarations, statements, emit(expression))


def _in_batch(expression: Expression, number: int, slot: int) -> tuple[list[str], str]:
    names = variable_names(expression)
    code = _code(expression, names, f"p{number}_")
    loads = (
        f"const {each.type.cpp} {name} = ((const {each.type.cpp}*)(in + {offset_of(each)}))[i];"
        for each, name in names.items()
        if each.column != UNIFORM
    )
    store = f"(({expression.type.cpp}*)(out + {slot * COLUMN_BYTES}))[i] = {code.result};"
    return code.declarations, " ".join(("{", *loads, *code.statements, store, "}"))


def device_batch(programs: Sequence[Expression], per_kernel: int) -> str:
    """Kernels k0, k1 and so on. Each has several programs, since ptxas spends more on a kernel than on one program."""
    lines = []
    for first in range(0, len(programs), per_kernel):
        lines.append(f'extern "C" __global__ void k{first // per_kernel}(const char* in, char* out, int n) {{')
        lines.append("const int i = threadIdx.x;")
        for slot, program in enumerate(programs[first : first + per_kernel]):
            # Nothing that one program has loaded or computed may serve the next.
            lines += [_in_batch(program, first + slot, slot)[1], 'asm volatile("" ::: "memory");']
        lines.append("}")
    text = "\n".join([*lines, ""])
    return f"{_HALF_HEADER}\n{text}" if "half" in text else text


def host_batch(programs: Sequence[Expression], inputs: Inputs) -> str:
    """A program that runs them all. Each is a loop over the rows, which the compiler may vectorise."""
    lines = [_HOST_HEADERS]
    for number, program in enumerate(programs):
        declarations, body = _in_batch(program, number, 0)
        loop = f"for (int i = 0; i < {ROWS}; ++i) {body}"
        lines += [*declarations, f"void p{number}(const char* in, char* out, int n) {{ {loop} }}"]
    names = ", ".join(f"p{number}" for number in range(len(programs)))
    main = _HOST_MAIN.format(names=names, count=len(programs), column=COLUMN_BYTES, input_bytes=len(inputs.data))
    return "\n".join([*lines, main, ""])


def stand_alone(expression: Expression, side: Side, inputs: Inputs, rows: Sequence[int], heading: Sequence[str]) -> str:
    """A program that computes these rows, and exits 1 with the first wrong result."""
    names = variable_names(expression)
    columns = {variable: name for variable, name in names.items() if variable.column != UNIFORM}
    code, result = _code(expression, names, ""), expression.type
    parameters = [*(f"const {each.type.cpp}* all_{name}" for each, name in columns.items()), f"{result.cpp}* out"]
    copier = "on_gpu" if side == "device" else "copy_of"
    arguments = [*(f"{copier}<{each.type.cpp}>({name}, sizeof {name})" for each, name in columns.items()), "out"]
    if len(columns) < len(names):
        parameters.append("int n")
        arguments.append(str(inputs.uniform))
    loads = (f"const {each.type.cpp} {name} = all_{name}[i];" for each, name in columns.items())
    body = [*loads, *code.statements, f"out[i] = {code.result};"]

    lines = [*(f"// {line}".rstrip() for line in heading), _HOST_HEADERS]
    if any(part.type == F16 for part in parts(expression)):
        lines.append(_HALF_HEADER)
    lines += ["", f"const int kRows = {len(rows)};", "", *(f"{text}\n" for text in code.declarations)]
    if side == "device":
        lines += [f"__global__ void compute({', '.join(parameters)}) {{", "  const int i = threadIdx.x;"]
        lines += [*(f"  {line}" for line in body), "}", "", _ON_DEVICE]
    else:
        lines += [f"void compute({', '.join(parameters)}) {{", "  for (int i = 0; i < kRows; ++i) {"]
        lines += [*(f"    {line}" for line in body), "  }", "}", "", _ON_HOST]
    values = {name: (each.type, inputs.evaluate(each)[list(rows)]) for each, name in columns.items()}
    values["wanted"] = (result, inputs.evaluate(expression)[list(rows)])
    lines += ["int main() {", *(_array(name, *typed) for name, typed in values.items())]
    lines += [
        f"  {_as_stored(result)} seen[kRows] = {{0}};",
        f"  {result.cpp}* out = {copier}<{result.cpp}>(seen, sizeof seen);",
    ]
    lines += [f"  {line}" for line in (*_call(side, parameters, arguments), *_comparison(result))]
    return "\n".join([*lines, "}", ""])


def _call(side: Side, parameters: Sequence[str], arguments: Sequence[str]) -> Iterator[str]:
    if side == "device":
        yield f"compute<<<1, kRows>>>({', '.join(arguments)});"
        yield "cudaMemcpy(seen, out, sizeof seen, cudaMemcpyDeviceToHost);"
        yield 'if (cudaError_t error = cudaGetLastError()) return printf("%s\\n", cudaGetErrorString(error)), 2;'
    else:
        yield "// Through a pointer, so that the compiler does not see the inputs."
        yield f"void (*volatile call)({', '.join(each.rpartition(' ')[0] for each in parameters)}) = compute;"
        yield f"call({', '.join(arguments)});"
        yield "memcpy(seen, out, sizeof seen);"


def _comparison(result: Type) -> Iterator[str]:
    form, shown_as = ("%lld", "long long") if result.is_signed else ("%#llx", "unsigned long long")
    yield "for (int i = 0; i < kRows; ++i) {"
    if result.is_float:
        magnitude, infinity = f"{2 ** (result.bits - 1) - 1:#x}ull", f"{_INFINITY[result.bits]:#x}ull"
        yield f"  if ((seen[i] & {magnitude}) > {infinity} && (wanted[i] & {magnitude}) > {infinity}) continue;  // NaN"
    yield "  if (seen[i] == wanted[i]) continue;"
    yield f'  printf("got {form}, and {form} is right\\n", ({shown_as})seen[i], ({shown_as})wanted[i]);'
    yield "  return 1;"
    yield "}"
    yield 'puts("right");'


def _as_stored(of: Type) -> str:
    """Floating-point values are written as their bits, which is exact for NaN too."""
    return {16: "unsigned short", 32: "unsigned", 64: "unsigned long long"}[of.bits] if of.is_float else of.cpp


def _array(name: str, of: Type, values: Array) -> str:
    if of.is_float:
        words, remark = (
            [f"{bits:#x}u" for bits in values.view(f"u{values.itemsize}").tolist()],
            f"  // {of.cpp}, as bits",
        )
    else:
        words, remark = [literal(Constant(of, value)) for value in values.tolist()], ""
    listed = ",\n      ".join(", ".join(words[at : at + 4]) for at in range(0, len(words), 4))
    return f"  const {_as_stored(of)} {name}[kRows] = {{{listed}}};{remark}"
