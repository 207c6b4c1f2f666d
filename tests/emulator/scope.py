"""What PTX's names become in C. Every register is 64 bits of a thread's state, whatever its type."""

import re

from tests.emulator.ptx import bits

_SPECIAL = re.compile(r"%(n?tid|n?ctaid)\.([xyz])")
_PLACES = {"tid": "self->thread.index", "ntid": "block_size", "ctaid": "block_index", "nctaid": "grid_size"}


class Scope:
    """One function's names."""

    def __init__(self, addresses):
        self.addresses = dict(addresses)
        self.fields = []
        self.pauses = 0
        self._registers = {}

    def declare(self, variable):
        """Memory that each thread has to itself."""
        field = f"memory{len(self.fields)}"
        self.fields.append(f"ALIGNED char {field}[{variable.size}];")
        self.addresses[variable.name] = f"(u64)self->{field}"

    def register(self, name):
        if name not in self._registers:
            self._registers[name] = f"r{len(self.fields)}"
            self.fields.append(f"u64 {self._registers[name]};")
        return f"self->{self._registers[name]}"

    def bits_of(self, operand):
        if special := _SPECIAL.fullmatch(operand):
            return f"{_PLACES[special[1]]}[{'xyz'.index(special[2])}]"
        if operand.startswith("!"):
            return f"!{self.register(operand[1:])}"
        if re.match("0[fdFD]", operand):
            return f"0x{operand[2:]}ULL"
        if re.match(r"-?\d", operand):
            return f"(u64){operand.rstrip('U')}ULL"
        return self.addresses.get(operand) or self.register(operand)

    def pause(self, reason):
        """Return to the scheduler, and go on from here when it next calls."""
        self.pauses += 1
        return f"self->thread.resume = {self.pauses}; return {reason}; resume{self.pauses}:;"


class Operation:
    """One instruction's operands, as typed C. Operand 0 is where its result goes."""

    def __init__(self, instruction, scope):
        self.scope, self.name = scope, instruction.name
        self.modifiers, self.operands = instruction.modifiers, instruction.operands
        self.types = instruction.types
        self.type = self.types[-1] if self.types else ""
        self.is_float = self.type.startswith("f")
        self.suffix = "f" if self.type == "f32" else ""
        """What C's mathematical functions end in."""

    @property
    def bits(self):
        return bits(self.type)

    def has(self, modifier):
        return modifier in self.modifiers

    def among(self, choices):
        """What `choices` holds for the modifier that it knows, if there is one."""
        return next((choices[modifier] for modifier in self.modifiers if modifier in choices), None)

    def raw(self, number):
        return self.scope.bits_of(self.operands[number])

    def _flushed(self, value, kind):
        return f"flush({value})" if kind == "f32" and self.has("ftz") else value

    def read(self, number, kind=None):
        kind = kind or self.type
        if kind.startswith("f"):
            return self._flushed(f"as_{kind}({self.raw(number)})", kind)
        return f"(({kind}){self.raw(number)})"

    def inputs(self, kind=None):
        return [self.read(number, kind) for number in range(1, len(self.operands))]

    def write(self, value, kind=None):
        kind, target = kind or self.type, self.scope.register(self.operands[0])
        if not kind.startswith("f"):
            return f"{target} = ({kind})({value});"
        if self.has("sat"):
            value = f"fmin(fmax({value}, 0), 1)"
        return f"{target} = bits_{kind}({self._flushed(value, kind)});"

    def address(self, number):
        base, _, offset = self.operands[number].strip("[]").partition("+")
        address = f"({self.scope.bits_of(base)} + ({offset or 0}))"
        return f"(shared + (u32){address})" if self.has("shared") else address
