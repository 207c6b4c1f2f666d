"""What a formula's tokens show before they are parsed: its target, and mistakes in their order."""

from lossmap_kernels.errors import InputError, LimitError
from lossmap_kernels.symbolic.tokens import Token, is_raised


def split_target(tokens: list[Token]) -> tuple[str | None, list[Token]]:
    """The name before `~` or `=`, if there is one, and the tokens of the model."""
    if not tokens:
        raise InputError("model: the formula is empty. Write one such as 'a + b*x'.")
    depth = 0
    for place, token in enumerate(tokens):
        depth += (token.text == "(") - (token.text == ")")
        if token.kind == "relation" and depth == 0:
            return _target(tokens[:place], token, tokens[place + 1 :]), tokens[place + 1 :]
    return None, tokens


def _target(left: list[Token], relation: Token, right: list[Token]) -> str:
    if len(left) != 1 or left[0].kind not in ("name", "quoted"):
        raise relation.error(
            f"only the name of the target column may stand before {relation.text!r}",
            f"Write 'y {relation.text} a + b*x', with backticks around a name that is not one word. To fit a "
            "function of a column, such as log(y), add it to the data as a column.",
        )
    if not right:
        raise relation.error(f"no model follows {relation.text!r}", "Write one such as 'y ~ a + b*x'.")
    return left[0].meaning


def check_order(tokens: list[Token], max_depth: int) -> None:
    """Refuse stray characters, missing operators and brackets that do not match."""
    opened = []
    for before, token in zip([None, *tokens], tokens, strict=False):
        if token.kind in ("other", "relation"):
            raise token.error(f"{token.text!r} is not arithmetic", _remedy_for_stray(token))
        if before is not None:
            _check_neighbours(before, token)
        if token.text == "(":
            opened.append(token)
            if len(opened) > max_depth:
                raise too_deep(max_depth)
        elif token.text == ")" and not (opened and opened.pop()):
            raise token.error("a bracket closes that was never opened")
    if opened:
        raise opened[-1].error("a bracket is never closed")


def _remedy_for_stray(token: Token) -> str:
    if token.kind == "relation":
        return "Name the target once, at the start, and compare with ==."
    if is_raised(token.text):
        return "Only a whole number may be a superscript. Write other powers with ^."
    if token.text.isnumeric():
        return "Write numbers with the digits 0 to 9."
    return "Put backticks around a name with other characters."


def _check_neighbours(before: Token, token: Token) -> None:
    is_call = before.kind in ("name", "qualified") and token.text == "("
    starts_a_value = token.kind not in ("symbol", "power") or token.text == "("
    ends_a_value = before.kind != "symbol" or before.text == ")"
    if ends_a_value and starts_a_value and not is_call:
        remedy = "Write products with *, and put backticks around a name with spaces."
        if before.kind == "power" and token.text == "(":
            remedy = "Write products with *, and a function's power after its argument, as in sin(x)²."
        raise token.error(f"an operator is missing before {token.text!r}", remedy)
    if before.kind == "power" and (token.kind == "power" or (token.kind, token.meaning) == ("symbol", "**")):
        raise token.error("a power of a superscript is ambiguous", "Add brackets, as in (x²)^3.")


def too_deep(max_depth: int) -> LimitError:
    return LimitError(
        f"model: the formula is nested too deeply; the limit is {max_depth} levels "
        "(LOSSMAP_MAX_FORMULA_DEPTH). Flatten it."
    )
