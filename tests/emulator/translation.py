"""A PTX module as C. A thread is a function that returns at each barrier, and resumes when called again."""

from pathlib import Path

from tests.emulator.instructions import INSTRUCTIONS, label
from tests.emulator.ptx import Label, Variable, parse
from tests.emulator.scope import Operation, Scope

_PRELUDE = Path(__file__).with_name("prelude.h").read_text()


class _Module:
    def __init__(self):
        self.lines = [_PRELUDE]
        self.addresses = {}
        self.shared_bytes = 0

    def _place_in_shared(self, variable):
        address = str(self.shared_bytes)
        self.shared_bytes += -(-variable.size // 16) * 16
        return address

    def add_variable(self, variable):
        if variable.is_shared:
            self.addresses[variable.name] = self._place_in_shared(variable)
            return
        name, values = f"global{len(self.addresses)}", (variable.values or "0").strip("{}")
        self.addresses[variable.name] = f"(u64){name}"
        self.lines.append(f"static ALIGNED {variable.type} {name}[{variable.count}] = {{{values}}};")

    def _statement(self, statement, scope):
        if isinstance(statement, Label):
            return f"{label(statement.name)}:;"
        if isinstance(statement, Variable):
            if statement.is_shared:
                scope.addresses[statement.name] = self._place_in_shared(statement)
            else:
                scope.declare(statement)
            return ""
        if statement.name not in INSTRUCTIONS:
            raise NotImplementedError(f"add {statement} to tests/emulator/instructions.py")
        guard = f"if ({scope.bits_of(statement.guard)}) " if statement.guard else ""
        return f"{guard}{{ {INSTRUCTIONS[statement.name](Operation(statement, scope))} }}"

    def add_function(self, function):
        name = function.name
        if function.statements is None:
            self.lines.append(f"static int call_{name}(void **arguments);")
            return
        passed = {each.name: f"(u64)arguments[{k}]" for k, each in enumerate(function.parameters)}
        scope = Scope(self.addresses | passed)
        body = [self._statement(statement, scope) for statement in function.statements]
        fields = " ".join(scope.fields)
        self.lines.append(f"typedef struct ALIGNED {{ Thread thread; int carry; {fields} }} State_{name};")
        self.lines += [_opening(function, scope.pauses), *body, "return DONE; }"]
        if function.is_kernel:
            self.lines.append(f"""static int run_{name}(const u32 *geometry, void **arguments) {{
  return run_grid(step_{name}, sizeof(State_{name}), {function.most_threads}, {self.shared_bytes},
                  geometry, arguments);
}}
Kernel kernel_{name} = {{"{name}", run_{name}}};""")


def _opening(function, pauses):
    """Without a barrier the state is a local variable, which gcc keeps in registers."""
    name = function.name
    local = f"State_{name} own, *self = &own;"
    if not function.is_kernel:
        assert not pauses, f"{name} has a barrier, which only a kernel may have"
        return f"static int call_{name}(void **arguments) {{ {local}"
    head = f"static int step_{name}(void **arguments, void *state) {{"
    if not pauses:
        return f"{head} {local} own.thread = *(Thread *)state;"
    cases = " ".join(f"case {k}: goto resume{k};" for k in range(1, pauses + 1))
    return f"{head} State_{name} *self = state; switch (self->thread.resume) {{ {cases} }}"


def translate(ptx):
    variables, functions = parse(ptx)
    module = _Module()
    for variable in variables:
        module.add_variable(variable)
    for function in functions:
        module.add_function(function)
    return "\n".join(module.lines)
