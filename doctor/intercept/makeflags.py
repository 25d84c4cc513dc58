"""Getting the plan into a Makefile's flags, without replacing those that it sets with `?=`."""

from collections.abc import Mapping

from gpudoctor.model.report import Plan
from gpudoctor.toolchain.quoting import is_plain
from gpudoctor.toolchain.standards import Standard

# MAKEFLAGS cannot hold lines, so it has each make read these from a variable.
_RULES = "GPUDOCTOR_MAKE"
# It stays a harmless assignment when a recipe passes $(MAKEFLAGS) through a shell.
_READING_RULES = r"--eval=gpudoctor_read:=$${eval\ $${value\ GPUDOCTOR_MAKE}}"
# A pattern's variable comes after all that a Makefile assigns, `CXXFLAGS = -O2` included.
_APPENDING = """\
ifeq ($(origin {name}),command line)
%: private override {name} += {flags}
else
%: private {name} += {flags}
endif
"""
# make forgets a value that is only ours, which GPUDOCTOR_{name} tells it. Recipes get the variable back, for a CMake
# that they start; and so the next make has to forget it too, unless this Makefile exports it of its own accord.
_FORGETTING = """\
ifeq ($(origin {name}):$(strip $(value {name})),environment:$(strip $(value GPUDOCTOR_{name})))
undefine {name}
export GPUDOCTOR_{name} = $(if $(filter all {name},$(gpudoctor_exported)),,$({name}))
%: export {name} += {flags}
else
{appending}endif
"""
# A copy, as in `FLAGS := -O2 $(CXXFLAGS)`, is made too early for a pattern's variable. So the copies get the flags too,
# unless they are quoted, rewritten or meant for nvcc. make expands GPATH once it has read all Makefiles.
_COPYING = """\
gpudoctor_adding_{name} = {flags}
gpudoctor_late += $(foreach copy,$(call gpudoctor_copies,{name}),$(if $(filter simple,$(flavor $(copy))),\\
  $(eval override $(copy) += $$(gpudoctor_adding_{name}))))
"""
_COPIES = r"""GPATH += $(gpudoctor_late)$(eval gpudoctor_late :=)
gpudoctor_copies = $(filter-out $1,$(sort $(shell awk -v name=$1 'BEGIN { holds["$$(" name ")"] } \
  { while (/\\$$/ && (getline more) > 0) $$0 = substr($$0, 1, length - 1) more } \
  /["\047,]|Xcompiler|compiler-options/ || !sub(/ *[:+?]*=/, " = ") { next } \
  { sub(/^ *(override|export) /, ""); gsub(/[{]/, "("); gsub(/[}]/, ")") } \
  $$2 == "=" { for (i = 3; i <= NF; i++) if ($$i in holds) { holds["$$(" $$1 ")"]; print $$1 } }' $(gpudoctor_files))))
gpudoctor_files = $(wordlist 1,100,$(filter-out %.d,$(MAKEFILE_LIST))) /dev/null 2>&-
"""
_EXPORTED = r"""gpudoctor_exported = $(eval gpudoctor_exported := $$(gpudoctor_read_exports))$(gpudoctor_exported)
gpudoctor_read_exports = $(shell sed -nE -e 's/^\s*(export\s*$$|.EXPORT_ALL.*)/all/p' \
  -e 's/^[^=]*\bexport\s([A-Za-z_ ]*).*/\1/p' $(gpudoctor_files))
"""


def make_variables(plan: Plan, exported: Mapping[str, str], before: Mapping[str, str]) -> dict[str, str]:
    """What has make add the plan to its own flags, where `exported` would replace them."""
    cures = " ".join(filter(is_plain, plan.host_cures))
    level = " -g -O0" if plan.build_type == "Debug" else ""
    # gcc's cures mean nothing to a clang that the Makefile chooses.
    added = {
        f"{language}FLAGS": (cures and f"$(if $(findstring clang,$({compiler})),,{cures})") + level
        for language, compiler in (("C", "CC"), ("CXX", "CXX"))
    }
    standard = "" if plan.std is None else f" {Standard(plan.std).host_flag}"
    added["CUDAFLAGS"] = exported.get("CUDAFLAGS", "").replace("$", "$$").replace("#", r"\#")
    # Under `--build-type release` the variables bring -O3 to a Makefile that has no level.
    replacing = [] if plan.build_type_chosen and not level else [name for name in exported if name not in before]
    variables, rules = {}, ""
    for name in filter(exported.__contains__, added):
        appending = _APPENDING.format(name=name, flags=added[name]) if added[name] and name != "CUDAFLAGS" else ""
        if name in replacing:
            variables[f"GPUDOCTOR_{name}"] = exported[name]
            flags = added[name] + (standard if name == "CXXFLAGS" else "")
            rules += _FORGETTING.format(name=name, flags=flags, appending=appending)
        else:
            rules += appending
        if appending:
            rules += _COPYING.format(name=name, flags=added[name])
    if not rules:
        return {}
    options, separator, overrides = f" {before.get('MAKEFLAGS', '')}".partition(" -- ")
    makeflags = f"{options} {_READING_RULES}{separator}{overrides}".strip()
    return variables | {_RULES: _COPIES + _EXPORTED + rules, "MAKEFLAGS": makeflags}
