"""A traced step as source text: for CUDA, for LLVM, and for Python's own floats.

A kernel reads `shared` values, and for each of its `inputs` a block with a row for each number and a column
for each run. It writes one such block. The text holds nothing but these templates and numbers.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lossmap_kernels.backends.fusion.stand_ins import EFFECTS, StandIn, is_flag


class Listing(NamedTuple):
    values: list[StandIn]
    inputs: int
    rows: int
    """Of the block that it writes."""


@dataclass(frozen=True)
class _Form:
    """{0}, {1} and {2} are the arguments, and {v} is the name of the value."""

    cuda: str
    llvm: str
    python: str


def _infix(sign: str, llvm: str, python: str | None = None) -> _Form:
    return _Form(f"{{0}} {sign} {{1}}", f"{{v}} = {llvm} {{0}}, {{1}}", f"{{0}} {python or sign} {{1}}")


_ADDRESS = "{v}.row = mul i64 %runs, {1}\n{v}.at = getelementptr double, ptr %{0}, i64 {v}.row\n"
_FORMS = {
    "add": _infix("+", "fadd double"),
    "subtract": _infix("-", "fsub double"),
    "multiply": _infix("*", "fmul double"),
    "divide": _Form("{0} / {1}", "{v} = fdiv double {0}, {1}", "{0} / {1} if {1} else {0} * inf"),
    "less": _infix("<", "fcmp olt double"),
    "less_equal": _infix("<=", "fcmp ole double"),
    "equal": _infix("==", "fcmp oeq double"),
    "not_equal": _infix("!=", "fcmp une double"),
    "bitwise_and": _infix("&", "and i1", "and"),
    "bitwise_or": _infix("|", "or i1", "or"),
    "invert": _Form("!{0}", "{v} = xor i1 {0}, true", "not {0}"),
    "where": _Form("{0} ? {1} : {2}", "{v} = select i1 {0}, double {1}, double {2}", "{1} if {0} else {2}"),
    "absolute": _Form("fabs({0})", "{v} = call double @llvm.fabs.f64(double {0})", "abs({0})"),
    "sqrt": _Form(
        "sqrt({0})", "{v} = call double @llvm.sqrt.f64(double {0})", "sqrt({0}) if {0} >= 0 else nan"
    ),
    "power": _Form("pow({0}, {1})", "{v} = call double @llvm.pow.f64(double {0}, double {1})", "{0} ** {1}"),
    "shared": _Form(
        "shared[{0}]",
        "{v}.at = getelementptr double, ptr %shared, i64 {0}\n{v} = load double, ptr {v}.at",
        "shared[{0}]",
    ),
    "load": _Form("{0}[{1} * runs]", _ADDRESS + "{v} = load double, ptr {v}.at", "{0}[{1}]"),
    "store": _Form("{0}[{1} * runs] = {2}", _ADDRESS + "store double {2}, ptr {v}.at", "{2}"),
    "variable": _Form("0", "{v} = alloca double", "0"),
    "read": _Form("{0}", "{v} = load double, ptr {0}", "{0}"),
    "write": _Form("{0} = {1}", "store double {1}, ptr {0}", "{0} = {1}"),
    "loop": _Form("{v}:", "br label {v}\n{label}:", "while True:"),
    "again": _Form("if ({0}) goto {1}", "br i1 {0}, label {1}, label {v}\n{label}:", "if not {0}: break"),
}


def _spelt(value: StandIn, name: Callable[[StandIn], str], number: Callable[[float], str]) -> list[Any]:
    def spell(arg: Any) -> Any:
        if isinstance(arg, StandIn):
            return name(arg)
        return number(arg) if isinstance(arg, float) else arg if isinstance(arg, str) else int(arg)

    return [spell(arg) for arg in value.args]


def _bits(number: float) -> str:
    return f"0x{np.float64(number).view(np.uint64):016X}"


def _blocks(listing: Listing) -> list[str]:
    return [*(f"input{k}" for k in range(listing.inputs)), "output"]


def as_cuda(listing: Listing) -> str:
    """A thread for each run."""
    blocks = _blocks(listing)
    lines = [
        'extern "C" __global__ void step(long long runs, const double* __restrict__ shared, '
        f"{', '.join(f'double* __restrict__ {block}' for block in blocks)}) {{",
        "const long long run = blockIdx.x * (long long)blockDim.x + threadIdx.x;",
        "if (run >= runs) return;",
        *(f"{block} += run;" for block in blocks),
    ]
    for value in listing.values:
        args = _spelt(value, lambda arg: f"v{arg.number}", lambda at: f"__longlong_as_double({_bits(at)})")
        text = _FORMS[value.op].cuda.format(*args, v=f"v{value.number}")
        target = "" if value.op in EFFECTS else f"{'bool' if is_flag(value) else 'double'} v{value.number} = "
        lines.append(f"{target}{text};")
    return "\n".join([*lines, "}"])


def as_llvm(listing: Listing) -> str:
    """The runs in turn, of which there must be one. Optimising would take longer than it ever saves."""
    blocks = _blocks(listing)
    pointers = ", ".join(f"ptr %{block}" for block in blocks)
    lines = [f"define internal void @one(i64 %runs, ptr %shared, {pointers}) noinline optnone {{"]
    for value in listing.values:
        args = _spelt(value, lambda arg: f"%v{arg.number}", _bits)
        lines.append(_FORMS[value.op].llvm.format(*args, v=f"%v{value.number}", label=f"v{value.number}"))
    lines += [
        "ret void\n}",
        f"define void @kernel(i64 %runs, ptr %shared, {pointers}) noinline optnone {{",
        "entry:\nbr label %each\neach:",
        "%run = phi i64 [0, %entry], [%next, %each]",
        *(f"%{block}.own = getelementptr double, ptr %{block}, i64 %run" for block in blocks),
        f"call void @one(i64 %runs, ptr %shared, {', '.join(f'ptr %{block}.own' for block in blocks)})",
        "%next = add i64 %run, 1",
        "%more = icmp slt i64 %next, %runs",
        "br i1 %more, label %each, label %end\nend:\nret void\n}",
    ]
    return "\n".join(lines)


def as_python(listing: Listing) -> str:
    """For one run, whose blocks are sequences of floats. A value that is used once is written in place."""
    uses = Counter[Any]()
    for value in listing.values:
        for place, arg in enumerate(value.args):
            uses[arg] += _FORMS[value.op].python.count(f"{{{place}}}")
    lines, stored, depth = [f"def step(shared, {', '.join(_blocks(listing)[:-1])}):"], [], 1
    names: dict[StandIn, str] = {}
    for value in listing.values:
        text = _FORMS[value.op].python.format(*_spelt(value, lambda arg: names[arg], "({!r})".format))
        names[value] = f"v{value.number}"
        if value.op == "store":
            stored.append(text)
        elif value.op in EFFECTS:
            lines.append(" " * depth + text)
            depth += (value.op == "loop") - (value.op == "again")
        elif uses[value] == 1 and value.op not in ("variable", "read") and len(text) < 200:
            names[value] = f"({text})"
        else:
            lines.append(f"{' ' * depth}{names[value]} = {text}")
    return "\n".join([*lines, f" return ({', '.join(stored)},)"])
