"""Reading PTX, as NVRTC writes it."""

import re
from dataclasses import dataclass

_TYPE = re.compile(r"[bsuf]\d+|pred")
_VARIABLE = re.compile(
    r"\.(?P<type>[bsuf]\d+)\b(?:\s*\.(?:align \d+|\w+))*\s+(?P<name>[\w$%]+)"
    r"\s*(?:\[(?P<count>\d*)\])?\s*(?:=\s*(?P<values>.*))?$",
    re.DOTALL,
)
_MODULE_VARIABLE = re.compile(r"^(?:\.\w+ )?(\.(?:global|const|shared) [^;]*);", re.MULTILINE)
_FUNCTION = re.compile(
    r"\.(?P<kind>entry|func)\s*(?:\((?P<result>[^)]*)\))?\s*(?P<name>[\w$]+)\s*\((?P<parameters>[^)]*)\)"
    r"(?P<directives>[^{;]*)(?:;|(?P<body>\{.*?\n\}))",
    re.DOTALL,
)
_INNER_BLOCK = re.compile(r"^[ \t]+\{\s*((?:\.reg [^;<]*;\s*)+)(?:[^{}]|\{[^{}]*\})*\}", re.MULTILINE)


def bits(kind):
    return 8 if kind == "pred" else int(kind[1:])


def listed(text):
    """What commas separate. A vector in braces is one item."""
    return [item.strip() for item in re.findall(r"(?:\{[^}]*\}|[^,])+", text)]


def elements(operand):
    return listed(operand.strip("{}"))


@dataclass(frozen=True)
class Variable:
    name: str
    type: str
    count: int
    values: str | None
    is_shared: bool

    @property
    def size(self):
        return self.count * bits(self.type) // 8


@dataclass(frozen=True)
class Label:
    name: str


@dataclass(frozen=True)
class Instruction:
    """`@%p1 add.rn.f64 %fd3, %fd1, %fd2` is a guard, a name, two modifiers and three operands."""

    guard: str | None
    name: str
    modifiers: list
    operands: list

    @property
    def types(self):
        return [modifier for modifier in self.modifiers if _TYPE.fullmatch(modifier)]


@dataclass(frozen=True)
class Function:
    name: str
    is_kernel: bool
    parameters: list
    """With its result first, if it has one."""
    statements: list | None
    """None where it is only declared."""
    most_threads: int


def _variable(text):
    found = _VARIABLE.search(text.strip())
    count, is_shared = int(found["count"] or 1), text.startswith(".shared")
    return Variable(found["name"], found["type"], count, found["values"], is_shared)


def _statement(text):
    if text.endswith(":"):
        return Label(text[:-1])
    if text.startswith((".shared", ".local", ".param")):
        return _variable(text)
    guard, name, operands = re.fullmatch(r"(?:@(\S+) )?(\S+) ?(.*)", text).groups()
    name, *modifiers = name.split(".")
    return Instruction(guard, name, modifiers, listed(operands))


def _statements(body):
    body = re.sub(r"^([\w$]+:)", r"\1;", body, flags=re.MULTILINE)
    texts = [" ".join(text.lstrip("{} \t\n").split()) for text in body.split(";")]
    return [_statement(text) for text in texts if text and not text.startswith((".reg", ".pragma"))]


def _function(found):
    declared = [found["result"] or "", *found["parameters"].split(",")]
    parameters = [_variable(text) for text in declared if text.strip()]
    statements = _statements(found["body"]) if found["body"] else None
    bound = re.search(r"\.maxntid (\d+)", found["directives"])
    most_threads = int(bound[1]) if bound else 1024
    return Function(found["name"], found["kind"] == "entry", parameters, statements, most_threads)


def _with_own_registers(block):
    """Inline assembly declares registers of its own, whose names may hide the function's."""
    text = block[0]
    for names in re.findall(r"\.reg \.\w+\s+([^;<]*);", block[1]):
        for name in listed(names):
            text = re.sub(rf"(?<![\w%.]){re.escape(name)}\b", f"%inner_{name.lstrip('%')}", text)
    return text


def parse(text):
    """A module's variables and its functions."""
    text = _INNER_BLOCK.sub(_with_own_registers, re.sub(r"//.*", "", text))
    return [*map(_variable, _MODULE_VARIABLE.findall(text))], [*map(_function, _FUNCTION.finditer(text))]
