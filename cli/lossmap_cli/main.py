"""The `lossmap` command. Only Typer loads before a command runs, so that `--help` answers at once."""

import atexit
import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand

from lossmap import LossmapError, __version__
from lossmap_kernels.symbolic.losses import LOSSES

Text = str | None
Texts = list[str] | None

_FILE_HELP = "CSV, TSV, text, xlsx, Parquet, npz or JSON; - for standard input. An objective has none."
_GRID_HELP = (
    "Once for each axis: a=0:5:200, a=1e-3:1:50:log, a=1,2,5, or a alone for a range around the optimum. "
    "By default, the first two free parameters."
)
_DESCENT_HELP = "Once for each run: adam,learning_rate=0.1,steps=500,start.a=1. Or none."
_PLOT_OPTION_HELP = (
    "For the fit: band=prediction or none, level=0.68, residuals=false, descent=true, xscale=log or linear, "
    "values=false, title=TEXT."
)
_READ_HELP = (
    "Once for each thing that cannot be guessed of FILE: header=3, header=none, delimiter=tab, "
    "encoding=cp850, sheet=NAME, or decimal=, for decimal commas."
)
_PROBABILITY = re.compile(r"-?[\d.]+(e-?\d+)?(%|sigma|σ)?|true|false")
_LOSS_FORMS = ", ".join(
    f"{name}[,{kind.option.name}={kind.option.default}]" if kind.option else name
    for name, kind in LOSSES.items()
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _option(metavar: str, text: str, *flags: str, **settings: Any) -> Any:
    return typer.Option(None, *flags, metavar=metavar, help=text, show_default=False, **settings)


def _flag(name: str, text: str, **settings: Any) -> Any:
    return typer.Option(False, name, help=text, **settings)


class _RunCommand(TyperCommand):
    """Typer has no option whose value may be left out, as that of --intervals may."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        completed = [
            "--intervals=true" if word == "--intervals" and not _PROBABILITY.fullmatch(following) else word
            for word, following in zip(args, [*args[1:], ""], strict=False)
        ]
        return super().parse_args(ctx, completed)


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except (LossmapError, OSError, MemoryError) as error:
        from lossmap_cli.terminal import write

        write(f"error: {str(error) or 'out of memory. Use fewer cells, or --no-surface.'}", error=True)
        raise typer.Exit(1) from None


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"lossmap {__version__}")
        raise typer.Exit


@app.callback()
def lossmap(
    version: bool = _flag("--version", "Print the version.", callback=_print_version, is_eager=True),
) -> None:
    """How well a model fits some data, over a whole grid of its parameters."""


@app.command()
def serve(
    host: str = typer.Option("127.0.0.1", help="The address to listen on."),
    port: int = typer.Option(8000, min=0, max=65535, help="The port to listen on."),
) -> None:
    """Serve the REST API and the explorer. Settings are LOSSMAP_* variables."""
    from lossmap_service import server

    with _reported():
        server.serve(host, port)


@app.command()
def check() -> None:
    """Try every back end on this machine: its answers, its speed, or what to install."""
    from lossmap_cli.check import report

    if not report():
        raise typer.Exit(1)


@app.command(cls=_RunCommand)
def run(
    file: Text = typer.Argument(None, metavar="FILE", help=_FILE_HELP),
    read: Texts = _option("NAME=VALUE", _READ_HELP),
    model: Text = _option("FORMULA", "A formula, or linear (the default) or logistic."),
    objective: Text = _option("FORMULA", "In place of FILE and a model: the loss, in parameters alone."),
    features: Texts = _option("A,B", "The columns of a linear or logistic model."),
    target: Text = _option("COLUMN", "The column to predict; y by default."),
    grid: Texts = _option("AXIS", _GRID_HELP),
    fixed: Texts = _option("NAME=VALUE", "Hold a parameter, for a slice."),
    profile: Texts = _option("NAME", "Refit a parameter at every cell; rest for all with no other role."),
    guess: Texts = _option("NAME=VALUE", "Where a fit starts."),
    bounds: Texts = _option("NAME=LOW:HIGH", "Keep a parameter within these. Either may be left out."),
    loss: Text = _option("LOSS", f"One of {_LOSS_FORMS}. Or a formula in prediction and target."),
    penalty: Text = _option("FORMULA", "Added to the loss. For linear and logistic also l1=0.1,l2=0.5."),
    sigma: Text = _option("COLUMN", "Standard deviations of the target."),
    weights: Text = _option("COLUMN", "Row weights."),
    polish: bool = _flag("--polish", "Find the optimum between the cells, its errors and all minima."),
    intervals: Text = _option("[LEVEL]", "Profile intervals of every quantity: at 0.95, 90% or 2sigma."),
    levels: Texts = _option("LEVELS", "Of the confidence regions; 1sigma,2sigma,3sigma by default."),
    derived: Texts = _option("NAME=FORMULA", "Once for each quantity to report with its error."),
    split: Text = _option("SHARE", "Test on this share of the rows: 0.2 or 0.2,seed=10."),
    missing: Text = _option("error|drop", "What to do with a row that lacks a value."),
    descent: Texts = _option("RUN", _DESCENT_HELP),
    basins: Text = _option("RUN", "Start this run from every cell: gd,steps=100."),
    directions: Text = _option("KIND", "For a network, its plane: pca, hessian or random,seed=3."),
    curvature: Text = _option("TOP", "For a network, the Hessian's spectrum: 5,trace=true,density=true."),
    batch_norm: Text = _option("WAY", "For a network: frozen, interpolated or recomputed."),
    no_surface: bool = _flag("--no-surface", "Keep no arrays, for a huge grid."),
    method: Text = _option("NAME", "auto (the default), or direct to sum every row at every cell."),
    dtype: Text = _option("TYPE", "float64 (the default) or float32."),
    backend: Text = _option("NAME", "auto (the default), cuda, cpu or numpy."),
    request: Path | None = _option(
        "FILE.json", "Request fields as the REST API takes them. Options override them."
    ),
    as_json: bool = _flag("--json", "Print the JSON reply, and nothing else."),
    output: Path | None = _option("FILE", "Save the result as .npz or .json.", "--output", "-o"),
    plot: Path | None = _option("FILE", "Draw it as .png, .pdf, .svg, .html or .gif."),
    plot_kind: Text = _option("KIND", "Which picture --plot draws."),
    plot_option: Texts = _option("NAME=VALUE", _PLOT_OPTION_HELP),
    url: Text = _option("SERVER", "Compute on this server."),
    api_key: Text = _option("KEY", "The server's key.", envvar="LOSSMAP_API_KEY"),
) -> None:
    """Compute a landscape, and print its account.

    \b
    lossmap run decay.csv --model "a*exp(-b*t) + c" --grid a=0:5:200 --grid b=0:2:200 --fixed c=0.1
    """
    given = dict(locals())
    # Collecting garbage among the libraries as they load, and again at exit, is a fifth of a small run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from lossmap.schema.request import Request
    from lossmap_cli import options
    from lossmap_cli.outputs import Outputs
    from lossmap_cli.source import landscape

    # An option sets the field of its name. A flag that is left out overrides nothing.
    given |= {"polish": polish or None, "surface": False if no_surface else None}
    given = {name: value for name, value in given.items() if name in Request.model_fields}
    with _reported():
        fields = options.read_request(request) | options.request_fields(**given)
        fields["model"] = options.model(model, features, fields.get("model"))
        outputs = Outputs(as_json, output, plot, plot_kind, options.plot_options(plot_option or []))
        outputs.check(inputs=[file, request], surface=fields.get("surface") is not False)
        outputs.deliver(landscape(file, fields, url, api_key))
