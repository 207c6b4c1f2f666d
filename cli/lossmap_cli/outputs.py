"""Where a result goes: the terminal, a file and a picture."""

import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from lossmap import InputError, Landscape
from lossmap_cli.terminal import write

Inputs = Sequence[str | Path | None]


@dataclass(frozen=True)
class Outputs:
    as_json: bool
    result: Path | None
    plot: Path | None
    plot_kind: str | None
    plot_options: dict[str, Any]

    def check(self, inputs: Inputs, surface: bool) -> None:
        """Refuse now what could not be written after a long computation."""
        if self.plot_kind and not self.plot:
            raise InputError("--plot-kind: there is no --plot to draw. Add --plot FILE.")
        if self.plot_options and self.plot_kind != "fit":
            raise InputError("--plot-option: only the fit has options. Add --plot-kind fit.")
        if self.plot and not surface and self.plot_kind not in ("fit", "steps", "spectrum"):
            raise InputError("--plot: there is nothing to draw without the surface. Leave out one of them.")
        if self.result:
            _check_path("--output", self.result, (".npz", ".json"), inputs)
        if self.plot:
            from lossmap.plots import KINDS, SUFFIXES, FitOptions

            _check_path("--plot", self.plot, SUFFIXES, inputs)
            if (kind := self.plot_kind) not in (None, *KINDS):
                raise InputError(f"--plot-kind: there is no kind {kind!r}. Kinds: {', '.join(KINDS)}.")
            FitOptions.parse(self.plot_options)

    def deliver(self, land: Landscape) -> None:
        """Print first and draw last, so that a full disk or a failed picture loses the least."""
        try:
            if self.as_json:
                sys.stdout.buffer.writelines(chain(land.json_chunks(), [b"\n"]))
                sys.stdout.flush()
            else:
                write(str(land))
        except BrokenPipeError:  # The reader, such as `head`, has seen enough; the files are still wanted.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if self.result and self.result.suffix.lower() == ".json":
            with self.result.open("wb") as file:
                file.writelines(land.json_chunks())
        elif self.result:
            land.save(self.result)
        if self.plot:
            from lossmap.plots import save_plot

            save_plot(land, self.plot, self.plot_kind, **self.plot_options)


def _check_path(option: str, path: Path, suffixes: Sequence[str], inputs: Inputs) -> None:
    def refuse(cause: str) -> InputError:
        return InputError(f"{option}: cannot write {str(path)!r}: {cause}.")

    if path.is_dir():
        raise refuse("it is a folder. Name a file in it")
    if path.suffix.lower() not in suffixes:
        raise refuse(f"its ending names no format. End it with one of {', '.join(suffixes)}")
    if not path.parent.is_dir():
        raise refuse(f"there is no folder {str(path.parent)!r}. Make it first")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise refuse("permission is denied. Choose another place")
    if path.exists() and any(source and Path(source).exists() and path.samefile(source) for source in inputs):
        raise refuse("it is an input, which would be lost. Choose another name")
