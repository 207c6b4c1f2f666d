"""The `lossmap` command. Only Typer loads before a command runs, so that `--help` answers at once."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from lossmap import LossmapError, __version__
from lossmap_kernels.symbolic.losses import LOSSES

Text = str | None
Texts = list[str] | None

_FILE_HELP = "CSV, TSV, text, xlsx, Parquet, npz or JSON; - for standard input."
_GRID_HELP = (
    "Once for each axis: a=0:5:200, a=1e-3:1:50:log, a=1,2,5, or a alone for a range around the optimum. "
    "By default, the first two free parameters."
)
_DESCENT_HELP = "Once for each run: adam,learning_rate=0.1,steps=500,start.a=1. Or none."
_LOSS_FORMS = [
    f"{name}[,{kind.option.name}={kind.option.default}]" if kind.option else name
    for name, kind in LOSSES.items()
]

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _option(metavar: str, text: str, *flags: str, **settings: Any) -> Any:
    return typer.Option(*flags, metavar=metavar, help=text, show_default=False, **settings)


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
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """How well a model fits some data, over a whole grid of its parameters."""


@app.command()
def serve(
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port to listen on.")] = 8000,
) -> None:
    """Serve the REST API and the explorer. Settings are LOSSMAP_* variables."""
    from lossmap_service import server

    with _reported():
        server.serve(host, port)


@app.command()
def run(
    file: Annotated[Text, typer.Argument(metavar="FILE", help=_FILE_HELP)] = None,
    model: Annotated[Text, _option("FORMULA", "A formula, or linear (the default) or logistic.")] = None,
    features: Annotated[Texts, _option("A,B", "The columns of a linear or logistic model.")] = None,
    target: Annotated[Text, _option("COLUMN", "The column to predict; y by default.")] = None,
    grid: Annotated[Texts, _option("AXIS", _GRID_HELP)] = None,
    fixed: Annotated[Texts, _option("NAME=VALUE", "Hold a parameter, for a slice.")] = None,
    profile: Annotated[Texts, _option("NAME", "Refit a parameter at every cell.")] = None,
    guess: Annotated[Texts, _option("NAME=VALUE", "Where a fit starts.")] = None,
    loss: Annotated[Text, _option("NAME", f"One of {', '.join(_LOSS_FORMS)}.")] = None,
    sigma: Annotated[Text, _option("COLUMN", "Standard deviations of the target.")] = None,
    weights: Annotated[Text, _option("COLUMN", "Row weights.")] = None,
    polish: Annotated[
        bool, typer.Option("--polish", help="Find the optimum between the cells, its errors and all minima.")
    ] = False,
    split: Annotated[Text, _option("SHARE", "Test on this share of the rows: 0.2 or 0.2,seed=10.")] = None,
    missing: Annotated[Text, _option("error|drop", "What to do with a row that lacks a value.")] = None,
    descent: Annotated[Texts, _option("RUN", _DESCENT_HELP)] = None,
    basins: Annotated[Text, _option("RUN", "Start this run from every cell: gd,steps=100.")] = None,
    no_surface: Annotated[
        bool, typer.Option("--no-surface", help="Keep no arrays, for a huge grid.")
    ] = False,
    dtype: Annotated[Text, _option("TYPE", "float64 (the default) or float32.")] = None,
    backend: Annotated[Text, _option("NAME", "auto (the default), cuda, cpu or numpy.")] = None,
    request: Annotated[
        Path | None, _option("FILE.json", "Request fields as the REST API takes them. Options override them.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the JSON reply, and nothing else.")] = False,
    output: Annotated[
        Path | None, _option("FILE", "Save the result as .npz or .json.", "--output", "-o")
    ] = None,
    plot: Annotated[Path | None, _option("FILE", "Draw it as .png, .pdf, .svg, .html or .gif.")] = None,
    plot_kind: Annotated[Text, _option("KIND", "Which picture --plot draws.")] = None,
    url: Annotated[Text, _option("SERVER", "Compute on this server.")] = None,
    api_key: Annotated[Text, _option("KEY", "The server's key.", envvar="LOSSMAP_API_KEY")] = None,
) -> None:
    """Compute a landscape, and print a summary of it.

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
        outputs = Outputs(as_json, output, plot, plot_kind)
        outputs.check(inputs=[file, request], surface=fields.get("surface") is not False)
        outputs.deliver(landscape(file, fields, url, api_key))
