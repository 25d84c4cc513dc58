"""Reading a kernel's PTX for what would make two right assemblies of it disagree, and instrumenting it."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

_TYPE_BITS = r"\.(?:[bsuf]|bf)(8|16|32|64|128)\b"
_FUNCTION = r"(?m)^[ \t]*(?:\.(?:visible|weak) +)*\.(entry|func)\s+(?:\([^)]*\)\s*)?([\w$]+)"
_CALL = r"\bcall(?:\.uni)?\s+(?:\([^)]*\)\s*,\s*)?([\w$]+)"
_VARIABLE = r"(?m)^[ \t]*(?:\.(?:visible|weak|common) +)*\.(?:global|const)\b[^;=\[]*?([\w$]+)\s*[\[=;]"
_SHARED = r"(\.extern\s+)?\.shared\s+(?:\.align \d+\s+)?\.\w+?(\d+)\s+([\w$]+)(?:\[(\d*)\])?\s*;"
# What a second run would do a second time, or could not do.
_BEYOND_MEMORY = {
    # The address may be of a function in the program's own module, and to call that from another module faults.
    r"\.call(prototype|targets)\b": "it calls a virtual function, or one through a pointer",
    r"\bvprintf\b": "it prints",
    r"call[^;]*\b(malloc|free|cuda[A-Z]\w*|__cudaCDP\w*)\b": "it allocates memory or launches kernels",
    r"\b(sust|sured)\.": "it writes to a surface",
    r"\b(multimem\.|(ld|st|atom|red)\.[\w.:]*\b(sys|mmio)\b)": "it talks to another GPU or to the host",
    r"\b(setmaxnreg|tcgen05)\.": "it shares out registers or tensor memory, which needs the optimiser",
}
_UNORDERED = {
    r"\b(atom|red|cp\.reduce)\.[\w.:]*\.(noftz\.)?b?f(16|32|64)": "it adds floats atomically, in any order",
    r"\batom\.[\w.:]*\b(cas|exch|inc|dec)\b": "its atomics may come in any order",
    r"%(clock|globaltimer|smid|nsmid|warpid|gridid|pm[0-7])": "it reads a clock, or the place where it runs",
    r"\bactivemask\b": "it asks which threads happen to run together",
}
_POLLS = r"\b(ld\.(volatile(?!\.shared)|acquire|relaxed)|atom\.(?!shared)|nanosleep)"
# ptxas may fuse a product that names no rounding, and may work an approximation out exactly.
_INEXACT = r"(?<![\w.])(mul|add|sub)\.(ftz\.|sat\.)*b?f(16|32|64)|\.(approx|full)\."
_PLAIN_ACCESS = (
    r"(?m)^(\s*(?:@!?%\w+\s+)?(?:ld|st))(?=(?:\.global|\.shared(?:::cta)?)?(?:\.v[24])?\.[bsuf](?:8|16|32|64)\s)"
)
KNOBS = "gpudoctor_knobs"
# The knobs are how long each warp is delayed, a mask that turns their order round, and what fills unset memory.
_DELAY = f"""{{
.reg .b32 %gd<5>;
.reg .pred %gdp;
ld.const.v2.u32 {{%gd0, %gd1}}, [{KNOBS}];
mov.u32 %gd2, %tid.z; mov.u32 %gd3, %ntid.y; mov.u32 %gd4, %tid.y; mad.lo.u32 %gd2, %gd2, %gd3, %gd4;
mov.u32 %gd3, %ntid.x; mov.u32 %gd4, %tid.x; mad.lo.u32 %gd2, %gd2, %gd3, %gd4;
shr.u32 %gd2, %gd2, 5;
BLOCKS
xor.b32 %gd2, %gd2, %gd1; and.b32 %gd2, %gd2, MASK; mul.lo.u32 %gd2, %gd2, %gd0;
setp.ne.u32 %gdp, %gd2, 0;
@%gdp nanosleep.u32 %gd2;
}}"""
_BY_BLOCK = "mov.u32 %gd3, %ctaid.x; mov.u32 %gd4, %ctaid.y; add.u32 %gd3, %gd3, %gd4; mad.lo.u32 %gd2, %gd3, 32, %gd2;"
_FILL = """{{
.reg .b32 %gd<3>;
.reg .pred %gdp;
mov.u32 %gd1, {size}; mov.u32 %gd0, {name}; add.u32 %gd1, %gd1, %gd0;
GD_{label}: setp.lt.u32 %gdp, %gd0, %gd1;
@%gdp st.{space}.u8 [%gd0], %gdfill;
add.u32 %gd0, %gd0, 1;
@%gdp bra GD_{label};
}}"""


class Parameter(NamedTuple):
    """One of a kernel's."""

    name: str
    offset: int
    size: int


class Ptx:
    """One module."""

    def __init__(self, text: str) -> None:
        # A string, as in .file, may hold two slashes.
        self.text = re.sub(r'(?m)("[^"\n]*")|//.*', r"\1", text)
        self.target = "".join(re.findall(r"\.target\s+(sm_\w+)", self.text)[:1])
        self.variables = re.findall(_VARIABLE, self.text)
        starts = [*re.finditer(_FUNCTION, self.text)]
        ends = [*(each.start() for each in starts[1:]), len(self.text)]
        # Of a function that is declared first and defined later, the last counts.
        self.spans = {each[2]: (each.start(), end) for each, end in zip(starts, ends, strict=False)}
        self.entries = {each[2] for each in starts if each[1] == "entry"}

    def body(self, function: str) -> str:
        """Between its outer braces."""
        return self.text[slice(*self.spans[function])].rpartition("}")[0].partition("{")[2]

    def called_by(self, function: str) -> list[str]:
        """Directly or through others. One that is recursive is among its own."""
        functions, reached = self.spans.keys() - self.entries, [function]
        for name in reached:
            reached += sorted(functions.intersection(re.findall(_CALL, self.body(name))).difference(reached[1:]))
        return reached[1:]


@dataclass(frozen=True)
class Kernel:
    """One of its entries."""

    module: Ptx
    name: str

    @functools.cached_property
    def own(self) -> str:
        """Its text."""
        return self.module.text[slice(*self.module.spans[self.name])]

    @functools.cached_property
    def code(self) -> str:
        """With that of the functions that it may call."""
        return "\n".join(map(self.module.body, [self.name, *self.module.called_by(self.name)]))

    @functools.cached_property
    def parameters(self) -> list[Parameter]:
        """With their places in one buffer."""
        found, offset = [], 0
        for text in re.findall(r"\.param\s[^,)]*", self.own.partition("{")[0]):
            name, count = re.findall(r"([\w$]+)\s*(?:\[(\d+)\])?\s*$", text)[0]
            size = int(re.findall(_TYPE_BITS, text)[0]) // 8
            align = int(stated[1]) if (stated := re.match(r"\.param\s+\.align (\d+)", text)) else size
            found.append(Parameter(name, offset := -(-offset // align) * align, size * int(count or 1)))
            offset += found[-1].size
        return found

    @property
    def pointer_offsets(self) -> list[int]:
        """The places in that buffer from which it loads eight bytes. The rest may be padding, full of old addresses."""
        offsets = []
        for each in self.parameters:
            loads = re.findall(
                rf"ld\.param\S*?(\.v[24])?\.[bsu]64\s[^\[]*\[{re.escape(each.name)}(?:\+(\d+))?\]", self.own
            )
            offsets += [each.offset + int(at or 0) + 8 * n for width, at in loads for n in range(int(width[2:] or 1))]
        return offsets

    @property
    def indexed_offsets(self) -> list[int]:
        """The words of the parameters whose address it takes, any of which it may load."""
        taken = (each for each in self.parameters if re.search(rf",\s*{re.escape(each.name)}\s*;", self.own))
        return [at for each in taken for at in range(each.offset, each.offset + each.size - 7, 8)]

    @property
    def variables(self) -> list[str]:
        """Those of the module that it names; or all, if it names some and one may point to another."""
        words = set(re.findall(r"[\w$]+", self.code))
        named = [name for name in self.module.variables if name in words]
        return self.module.variables if named and self.may_follow_pointers else named

    @property
    def may_follow_pointers(self) -> bool:
        """Whether it loads anything from memory that is wide enough to be one."""
        return (
            re.search(r"\b(ld|ldu|atom)\.(?!param|local)\S*[bsu](64|128)\s|\btensormap|\.tensor\.", self.code)
            is not None
        )

    @property
    def why_not_replayed(self) -> str:
        """Nothing if all that it does is to change memory."""
        if any(name in self.module.called_by(name) for name in self.module.called_by(self.name)):
            return "it recurses, and without optimisation its stack may overflow"
        return next((why for pattern, why in _BEYOND_MEMORY.items() if re.search(pattern, self.code)), "")

    @property
    def why_unordered(self) -> str:
        """Two equal runs do not show that a third would be equal, so this is read and not tried."""
        for register in set(re.findall(r"\batom\.\S+\s+(%\w+)", self.code)):
            if len(re.findall(rf"{register}\b", self.code)) > 1:
                return "it uses what an atomic returns, which depends on their order"
        return next((why for pattern, why in _UNORDERED.items() if re.search(pattern, self.code)), "")

    @property
    def may_wait(self) -> bool:
        """Whether it may spin until another block or kernel writes something."""
        return re.search(_POLLS, self.code) is not None

    @property
    def is_inexact(self) -> bool:
        """Whether the optimiser is free to change the last bits of its results."""
        return re.search(_INEXACT, self.code) is not None

    @property
    def float_kinds(self) -> set[str]:
        """Those that it names, such as bf16."""
        return set(re.findall(r"\.(bf16|f16|f32|f64)", self.code))

    @property
    def source_line(self) -> str:
        """Where it starts, if it was built with -lineinfo."""
        line = re.search(r"\.loc\s+(\d+)\s+([1-9]\d*)", self.own)
        file = line and re.search(rf'\.file\s+{line[1]}\s+"([^"]*)"', self.module.text)
        return f"{file[1]}:{line[2]}" if line and file else ""

    def instrumented(self) -> str:
        """The module, with this kernel made to show whether it races or reads what it has not set.

        Its accesses are volatile, so that no assembler moves them. Warps wait at its start and after each barrier, and
        registers, shared memory and the stack start filled.
        """
        start, end = self.module.spans[self.name]
        head, _, body = self.own.partition("{")
        declarations = re.match(r"(\s*\.(reg|local|shared|pragma)\b[^;]*;)*", body)
        assert declarations
        code = re.sub(_PLAIN_ACCESS, r"\1.volatile", body[declarations.end() :])
        after_barrier = _DELAY.replace("BLOCKS", "").replace("MASK", "31")
        code = re.sub(r"(?m)^\s*bar(rier)?(\.cta)?\.sync[^;]*;", lambda found: f"{found[0]}\n{after_barrier}", code)
        prologue = [*self._filling(declarations[0]), _DELAY.replace("BLOCKS", _BY_BLOCK).replace("MASK", "255")]
        kernel = "\n".join([f"{head}{{{declarations[0]}", *prologue, code])
        return (
            f"{self.module.text[:start]}\n.visible .const .align 16 .b8 {KNOBS}[16];\n{kernel}{self.module.text[end:]}"
        )

    def _filling(self, declarations: str) -> Iterator[str]:
        yield f".reg .b32 %gdfill;\nld.const.u32 %gdfill, [{KNOBS}+8];"
        widening = {
            "16": "cvt.u16.u32 {}, %gdfill;",
            "32": "mov.b32 {}, %gdfill;",
            "64": "mov.b64 {}, {{%gdfill, %gdfill}};",
        }
        for kind, bits, name, count in re.findall(r"\.reg\s+\.([bsuf])(16|32|64)\s+(%\w+)<(\d+)>", declarations):
            yield from (widening[bits].format(f"{name}{n}") for n in range(int(count)) if kind + bits != "f16")
        for label, (name, size) in enumerate(re.findall(r"\.local\s[^;]*?([\w$]+)\[(\d+)\]", declarations)):
            yield _FILL.format(label=f"local{label}", name=name, size=size, space="local")
        visible = self.module.text[: self.module.spans[self.name][0]] + declarations
        arrays = {name: (extern, bits, count) for extern, bits, name, count in re.findall(_SHARED, visible)}
        used = [name for name in arrays if re.search(rf"(?<![\w$]){re.escape(name)}(?![\w$])", self.own)]
        for label, name in enumerate(used):
            extern, bits, count = arrays[name]
            size = "%dynamic_smem_size" if extern else str(int(bits) // 8 * int(count or 1))
            yield _FILL.format(label=f"shared{label}", name=name, size=size, space="shared")
        if used:
            yield "bar.sync 0;"
