"""The `xraylab` command. Each subcommand imports what it needs, so that --help is instant."""

import io
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from tqdm import tqdm

from helpers.imaging import SHIPPED_WEIGHTS
from helpers.imaging.recipe import TEMPLATE, Recipe, load_recipe

if TYPE_CHECKING:
    from helpers.agents.tools import Toolbox

app = typer.Typer(
    help="Measure voids in X-rays of solder joints.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Out = Annotated[Path, typer.Option(help="Folder to write to.")]
Data = Annotated[Path, typer.Argument(help="Folder of scans and their labels.")]
Root = Annotated[Path, typer.Option(help="The only folder that the tools may read.", exists=True, file_okay=False)]
ToolOut = Annotated[Path | None, typer.Option(help="Folder to write to. By default xraylab_out under the root.")]
Weights = Annotated[
    Path, typer.Option(help="A file from `xraylab train`.", exists=True, dir_okay=False, show_default=False)
]
RecipeFile = Annotated[
    Path | None, typer.Option(help="A TOML file like the one from `xraylab recipe`.", exists=True, dir_okay=False)
]
Limit = Annotated[
    float | None, typer.Option(help="Largest acceptable void ratio, 0 to 1. By default the recipe's, or 0.3.")
]


def settings_from(recipe: Path | None, limit: float | None) -> Recipe:
    settings = load_recipe(recipe) if recipe else Recipe()
    return settings if limit is None else settings.with_limit(limit)


def confined_tools(root: Path, out: Path | None) -> "Toolbox":
    from helpers.agents.tools import Toolbox
    from helpers.agents.workspace import Workspace

    return Toolbox(Workspace(root, out, confined=True))


@app.command()
def inspect(
    paths: Annotated[list[Path], typer.Argument(help="Scans, or folders to search.")],
    out: Out,
    limit: Limit = None,
    weights: Weights = SHIPPED_WEIGHTS,
    recipe: RecipeFile = None,
    reflect: Annotated[bool, typer.Option("--reflect", help="Show uncertain scans to the vision critic.")] = False,
    reflect_all: Annotated[bool, typer.Option("--reflect-all", help="Show it every scan.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if any scan is not OK.")] = False,
) -> None:
    """Write a mask and an overlay per scan, tables and a report. Unchanged scans are not redone."""
    settings, critic = settings_from(recipe, limit), None
    from xraylab.batch import inspect_paths

    if reflect or reflect_all:
        from xraylab.critic import Critic

        critic = Critic(every_scan=reflect_all)
        print(critic.choice)
    with tqdm(desc="Inspecting", unit="file", disable=None) as bar:

        def show(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        summary = inspect_paths(paths, out, settings, weights, critic=critic, on_progress=show)
    counts = ", ".join(f"{count} {verdict}" for verdict, count in summary.counts.items())
    print(
        f"{counts}. Files: {summary.inspected} inspected, {summary.unchanged} unchanged, "
        f"{len(summary.skipped)} skipped."
    )
    if critic and critic.down:
        print(f"Some scans were not reviewed. {critic.down}")
    print(f"Report: {out / 'report.html'}")
    if strict and set(summary.counts) - {"OK"}:
        raise typer.Exit(1)


@app.command()
def simulate(
    out: Out,
    count: Annotated[int, typer.Option(min=1, max=100_000, help="How many scans.")] = 20,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same scans.")] = 0,
    size: Annotated[int, typer.Option(min=64, max=8192, help="Width and height in pixels.")] = 1024,
) -> None:
    """Make 16-bit scans in OUT/images, and their true masks in OUT/masks."""
    from helpers.imaging.simulator import simulate_scan
    from helpers.imaging.simulator.saving import save_simulated

    for number in tqdm(range(count), "Simulating", disable=None):
        name = f"sim{seed}_{number:04}"
        save_simulated(
            simulate_scan([seed, number], size), out / "images" / f"{name}.tif", out / "masks" / f"{name}.png"
        )
    print(f"Wrote {count} scans and masks to {out}")


@app.command()
def train(
    data: Data,
    out: Annotated[Path, typer.Option(help="The new weights file, such as mine.safetensors.")],
    weights: Weights = SHIPPED_WEIGHTS,
    steps: Annotated[int, typer.Option(min=1, help="Training steps of eight tiles each.")] = 400,
) -> None:
    """Fine-tune the U-Net on labelled scans, and score it on some that are held back."""
    from xraylab import evaluation

    evaluation.train(data, out, weights, steps)


@app.command()
def evaluate(
    data: Data, out: Out, weights: Weights = SHIPPED_WEIGHTS, limit: Limit = None, recipe: RecipeFile = None
) -> None:
    """Score the pipeline on labelled scans, and blame each failure on a component."""
    from helpers.imaging.pipeline import Pipeline
    from helpers.imaging.segmentation import Segmenter
    from xraylab import evaluation

    evaluation.evaluate(data, out, Pipeline(segmentation_model=Segmenter(weights), recipe=settings_from(recipe, limit)))


@app.command()
def recipe() -> None:
    """Write recipe.toml, a commented settings file, into the working folder."""
    with Path("recipe.toml").open("xb") as file:
        file.write(TEMPLATE.read_bytes())
    print("Wrote recipe.toml. Edit it, then pass it with --recipe.")


@app.command()
def ask(
    question: Annotated[str, typer.Argument(help="What to do, in your own words.")],
    root: Root,
    out: ToolOut = None,
    max_turns: Annotated[int, typer.Option(min=1, max=50, help="The most replies that the model gets.")] = 6,
) -> None:
    """Let a model answer with the imaging tools. The run is appended to traces.jsonl."""
    from helpers.agents.connection import connect
    from helpers.agents.loop import run_agent
    from helpers.agents.traces import Step, append_trace

    def show(step: Step) -> None:
        outcome = step.result if step.error is None else f"Error: {step.error}"
        print(f"> {step.tool} {json.dumps(step.arguments, ensure_ascii=False)}\n  {outcome}", flush=True)

    toolbox = confined_tools(root, out)
    toolbox.workspace.out_folder.mkdir(parents=True, exist_ok=True)
    trace = run_agent(*connect(), question, toolbox.for_model(), max_turns, on_step=show)
    append_trace(trace, toolbox.workspace.check(toolbox.workspace.out_folder / "traces.jsonl"))
    if trace.outcome == "model_error":
        raise ConnectionError(trace.steps[-1].error)
    if trace.outcome == "out_of_turns":
        print(f"Out of turns: no answer after {max_turns}. Ask for less, or raise --max-turns.")
        raise typer.Exit(1)
    print(trace.answer)


@app.command()
def mcp(
    root: Root,
    out: ToolOut = None,
    http: Annotated[bool, typer.Option("--http", help="Serve streamable HTTP in place of stdio.")] = False,
    host: Annotated[str, typer.Option(help="Any address but loopback needs XRAYLAB_MCP_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
) -> None:
    """Serve the imaging tools over MCP."""
    from helpers.agents.settings import read_settings
    from xraylab.mcp_hosts import serve_http
    from xraylab.mcp_server import make_server

    server = make_server(confined_tools(root, out))
    if http:
        serve_http(server, host, port, read_settings().get("XRAYLAB_MCP_TOKEN"))
    else:
        server.run()


@app.command()
def mcp_config(
    editor: Annotated[str, typer.Argument(help="claude-code, cursor, vscode or claude-desktop.")],
    root: Root,
    out: ToolOut = None,
) -> None:
    """Print the JSON that registers the MCP server in an editor."""
    from xraylab.mcp_hosts import CONFIG_FILES, editor_config

    print(editor_config(editor, root, out))
    print(f"Put this in {CONFIG_FILES[editor]}.", file=sys.stderr)


@app.command()
def doctor() -> None:
    """Check the packages, the device, the weights, the model and the MCP server."""
    from xraylab.doctor import run_checks

    raise typer.Exit(0 if run_checks() else 1)


def main() -> None:
    """Exit status 2, with one line, means that the command could not run."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a Windows log file cannot hold every file name
    try:
        app()
    except (OSError, ValueError) as error:
        print(f"xraylab: {error}", file=sys.stderr)
        sys.exit(2)
