"""Each PTX instruction that CuPy's kernels and lossmap's use, as C statements."""

import re

from tests.emulator.ptx import bits, elements, listed

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%", "and": "&", "or": "|", "xor": "^"}
_UNARY = {"rcp": "1 / ", "sqrt": "sqrt", "rsqrt": "1 / sqrt", "ex2": "exp2", "lg2": "log2", "neg": "-"}
_UNARY |= {"sin": "sin", "cos": "cos", "tanh": "tanh"}
_ORDERS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_ORDERS |= {"lo": "<", "ls": "<=", "hi": ">", "hs": ">="}
_CLASSES = {"finite": "!!isfinite", "infinite": "!!isinf", "notanumber": "!!isnan", "number": "!isnan"}
_TO_INTEGER = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}
_DIRECTED = {"rm": "DOWN", "rp": "UP", "rz": "TO_ZERO"}


def label(name):
    return name.replace("$", "_")


def _transfer(op):
    """A load or a store, of one value or a vector."""
    values, place = (0, 1) if op.name == "ld" else (1, 0)
    kind = f"u{op.bits}" if op.is_float else op.type
    lines = [f"{kind} *memory = ({kind} *){op.address(place)};"]
    for k, value in enumerate(map(op.scope.bits_of, elements(op.operands[values]))):
        lines.append(f"{value} = memory[{k}];" if op.name == "ld" else f"memory[{k}] = {value};")
    return " ".join(lines)


def _move(op):
    """It also packs a vector into a register, and unpacks one."""
    targets, sources = ([*map(op.scope.bits_of, elements(operand))] for operand in op.operands)
    width = op.bits // max(len(targets), len(sources))
    if len(targets) > 1:
        return " ".join(f"{to} = (u{width})({sources[0]} >> {width * k});" for k, to in enumerate(targets))
    if len(sources) > 1:
        sources = [f"(u64)(u{width}){source} << {width * k}" for k, source in enumerate(sources)]
    return f"{targets[0]} = {' | '.join(sources)};"


def _convert_address(op):
    """Shared memory is addressed from its start, and all other memory as the host addresses it."""
    shift = f" {'-' if op.has('to') else '+'} (u64)shared" if op.has("shared") else ""
    return op.write(op.raw(1) + shift)


def _convert(op):
    kind, value = op.types[0], f"{op.among(_TO_INTEGER) or ''}({op.read(1)})"
    if op.is_float and not kind.startswith("f"):
        is_signed = kind.startswith("s")
        limit = f"0x1p{bits(kind) - is_signed}L"
        value = f"saturate({value}, {f'-{limit}' if is_signed else 0}, {limit} - 1)"
    elif kind == "f32" and (direction := op.among(_DIRECTED)):
        value = f"rounded({value}, {direction})"
    return op.write(value, kind)


def _arithmetic(op):
    if op.has("cc"):
        return _with_carry(op)
    if op.name in ("mul", "mad") and not op.is_float:
        return _integer_product(op)
    (a, b), sign = op.inputs(), _SIGNS[op.name]
    if op.type == "f32" and (direction := op.among(_DIRECTED)):
        return op.write(f"rounded((f64){a} {sign} {b}, {direction})")
    if op.name in ("div", "rem") and not op.is_float:  # A card does not trap on zero.
        return op.write(f"{b} ? {a} {sign} {b} : -1")
    return op.write(f"{a} {sign} {b}")


def _integer_product(op):
    double = f"{'s' if op.type.startswith('s') else 'u'}{2 * op.bits}"
    kind = double if op.has("wide") else op.type
    product = f"(({double}){op.read(1)} * {op.read(2)} >> {op.bits if op.has('hi') else 0})"
    return op.write(f"{product} + {op.read(3, kind)}" if op.name == "mad" else product, kind)


def _with_carry(op):
    unsigned, sign = f"u{op.bits}", "-" if op.name.startswith("sub") else "+"
    terms = op.inputs(unsigned)
    if op.name.startswith("mad"):
        terms[:2] = [f"({unsigned})((u128){terms[0]} * {terms[1]} >> {op.bits if op.has('hi') else 0})"]
    if op.name.endswith("c"):
        terms.append("self->carry")
    carry = f"self->carry = total >> {op.bits} & 1;" if op.has("cc") else ""
    return f"u128 total = (u128){f' {sign} '.join(terms)}; {carry} {op.write('total')}"


def _fused(op):
    inputs = ", ".join(op.inputs())
    if op.type == "f32" and (direction := op.among(_DIRECTED)):
        return op.write(f"rounded(fma({inputs}), {direction})")
    return op.write(f"fma{op.suffix}({inputs})")


def _extreme(op):
    a, b = op.inputs()
    if op.is_float:
        return op.write(f"f{op.name}{op.suffix}({a}, {b})")
    return op.write(f"{a} {'<' if op.name == 'min' else '>'} {b} ? {a} : {b}")


def _shift(op):
    value, count = op.read(1), op.read(2, "u32")
    if op.name == "shl":
        return op.write(f"{count} >= {op.bits} ? 0 : (u64){value} << {count}")
    return op.write(f"(s128){value} >> ({count} > {op.bits} ? {op.bits} : {count})")


def _funnel_shift(op):
    low, high, count = op.inputs()
    count = f"({count} > 32 ? 32 : {count})" if op.has("clamp") else f"({count} & 31)"
    both = f"((u64){high} << 32 | {low})"
    return op.write(f"{both} << {count} >> 32" if op.has("l") else f"{both} >> {count}")


def _extract_bits(op):
    start, length = op.read(2, "u8"), op.read(3, "u8")
    at_top = f"({op.type})({op.read(1, f'u{op.bits}')} << ({op.bits} - {start} - {length}))"
    return op.write(f"{at_top} >> ({op.bits} - {length})")


def _insert_bits(op):
    start, length = op.read(3, "u8"), op.read(4, "u8")
    merged = op.write(f"({op.read(2)} & ~mask) | ({op.read(1)} << {start} & mask)")
    return f"u64 mask = (u64)(((u128)1 << {length}) - 1) << {start}; {merged}"


def _highest_bit(op):
    value = op.read(1)
    from_top = f"__builtin_clzll({value}) - {64 - op.bits}"
    if op.name == "clz":
        return op.write(f"{value} ? {from_top} : {op.bits}", "u32")
    place = from_top if op.has("shiftamt") else f"63 - __builtin_clzll({value})"
    return op.write(f"{value} ? {place} : -1", "u32")


def _compare(op):
    (a, b), test = op.inputs(), op.modifiers[0]
    unordered = f"({a} != {a} || {b} != {b})"
    if test in ("nan", "num"):
        return op.write(unordered if test == "nan" else f"!{unordered}", "pred")
    holds = f"{a} {_ORDERS[test[:2]]} {b}"
    if test.endswith("u"):
        holds += f" || {unordered}"
    elif test == "ne" and op.is_float:
        holds += f" && !{unordered}"
    return op.write(holds, "pred")


def _barrier(op):
    return op.scope.pause("AT_WARP" if op.has("warp") else "AT_BLOCK")


def _shuffle(op):
    """Every lane offers its value, and then each takes another's."""
    value, _, found = op.operands[0].partition("|")
    source = f"source_lane(SHUFFLE_{op.modifiers[1].upper()}, self->thread.lane, {op.raw(2)}, {op.raw(3)})"
    return f"""offered[self->thread.lane] = {op.raw(1)}; {op.scope.pause("AT_WARP")}
        int lane = {source};
        {op.scope.register(value)} = offered[lane < 0 ? self->thread.lane : lane];
        {op.scope.register(found or "_")} = lane >= 0; {op.scope.pause("AT_WARP")}"""


def _call(op):
    result, name, inputs = re.fullmatch(r"(?:\((\w+)\),)?([\w$]+),\((.*)\)", ",".join(op.operands)).groups()
    addresses = [f"(void *){op.scope.bits_of(each)}" for each in [result, *listed(inputs)] if each]
    return f"void *passed[] = {{{', '.join(addresses)}}}; call_{name}(passed);"


INSTRUCTIONS = {
    **dict.fromkeys([*_SIGNS, "mad"], _arithmetic),
    **dict.fromkeys(_UNARY, lambda op: op.write(f"{_UNARY[op.name]}({op.read(1)})")),
    **dict.fromkeys(["addc", "subc", "madc"], _with_carry),
    **dict.fromkeys(["ld", "st"], _transfer),
    **dict.fromkeys(["min", "max"], _extreme),
    **dict.fromkeys(["shl", "shr"], _shift),
    **dict.fromkeys(["bfind", "clz"], _highest_bit),
    **dict.fromkeys(["ret", "exit"], lambda op: "return DONE;"),
    **dict.fromkeys(["bar", "barrier"], _barrier),
    "mov": _move,
    "cvta": _convert_address,
    "cvt": _convert,
    "fma": _fused,
    "abs": lambda op: op.write(f"{f'fabs{op.suffix}' if op.is_float else 'llabs'}({op.read(1)})"),
    "not": lambda op: op.write(f"{'!' if op.type == 'pred' else '~'}{op.read(1)}"),
    "copysign": lambda op: op.write(f"copysign{op.suffix}({op.read(2)}, {op.read(1)})"),
    "shf": _funnel_shift,
    "bfe": _extract_bits,
    "bfi": _insert_bits,
    "prmt": lambda op: op.write(f"permute({', '.join(op.inputs())})"),
    "popc": lambda op: op.write(f"__builtin_popcountll({op.read(1)})", "u32"),
    "setp": _compare,
    "testp": lambda op: op.write(f"{op.among(_CLASSES)}({op.read(1)})", "pred"),
    "selp": lambda op: f"{op.raw(0)} = {op.raw(3)} ? {op.raw(1)} : {op.raw(2)};",
    "bra": lambda op: f"goto {label(op.operands[0])};",
    "call": _call,
    "trap": lambda op: "abort();",
    "activemask": lambda op: op.write("-1"),
    "shfl": _shuffle,
}
