"""Labelled, colour-blind-safe pictures, so that lesson cells stay about the lesson."""

import io
from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import Image, display
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from helpers.imaging.overlay import draw_overlay
from helpers.imaging.pipeline import Inspection

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00")  # Okabe and Ito's palette
MARKERS = "os^Dv"

pd.set_option("display.max_colwidth", 160)


def show(pictures: Mapping[str, np.ndarray], columns: int = 4, scale: str | None = None) -> None:
    """Pictures side by side, each under its title. With `scale`, they are maps from 0 to 1 and share a colour bar."""
    if not pictures:
        return
    columns = min(columns, len(pictures))
    rows, inches = -(-len(pictures) // columns), min(4.2, 11 / columns)
    figure = Figure((inches * columns + bool(scale), (inches + 0.4) * rows), layout="constrained")
    for place, (title, picture) in enumerate(pictures.items(), 1):
        axes = figure.add_subplot(rows, columns, place)
        limits = (0, 1) if scale or picture.dtype == bool else (0, 255) if picture.dtype == np.uint8 else (None, None)
        drawn = axes.imshow(picture, cmap="viridis" if scale else "gray", vmin=limits[0], vmax=limits[1])
        axes.set_title(title, fontsize=10, parse_math=False)
        axes.set(xticks=[], yticks=[])
    if scale:
        figure.colorbar(drawn, ax=figure.axes, label=scale, shrink=0.8)
    jpeg = io.BytesIO()  # X-ray noise makes a PNG ten times the size
    figure.savefig(jpeg, format="jpeg", dpi=90, pil_kwargs={"quality": 88})
    display(Image(jpeg.getvalue(), alt="; ".join(pictures)))


def show_inspection(result: Inspection) -> None:
    show(
        {
            "Scan, normalized": result.normalized,
            "Voids in red, chip outline in blue": draw_overlay(result.normalized, result.masks),
        }
    )
    print(f"{result.verdict.status}: {result.verdict.reason}")


def chart(title: str, xlabel: str, ylabel: str, height: float = 3.2) -> Axes:
    _, axes = plt.subplots(figsize=(7, height), layout="constrained")
    axes.set(title=title, xlabel=xlabel, ylabel=ylabel)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def lines(
    series: Mapping[str, Sequence[float]], title: str, xlabel: str, ylabel: str, x: Sequence[float] | None = None
) -> None:
    """Shares, drawn as percentages, against `x` (also shares) or against 1, 2, 3 and so on."""
    axes = chart(title, xlabel, ylabel)
    for index, (label, values) in enumerate(series.items()):
        places = range(1, len(values) + 1) if x is None else x
        axes.plot(places, values, color=COLOURS[index % 5], marker=MARKERS[index % 5], markersize=4, label=label)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    if x is None:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False)
    plt.show()


def bars(values: "pd.Series | pd.DataFrame", title: str, xlabel: str) -> None:
    """Horizontal bars, first row on top. A table gives each row one bar per column."""
    frame = pd.DataFrame(values).astype(float)
    if frame.empty:
        print(f"{title}: nothing to show.")
        return
    axes = chart(title, xlabel, "", 1.3 + 0.2 * frame.size + 0.15 * len(frame))
    frame.plot.barh(ax=axes, color=COLOURS, legend=False, width=0.8, xlabel=xlabel, ylabel="")
    for group in axes.containers:
        axes.bar_label(group, fmt="%.3g", padding=3)  # type: ignore[arg-type]
    if frame.shape[1] > 1:
        axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=bool((frame % 1 == 0).all(axis=None))))
    axes.margins(x=0.1)
    axes.invert_yaxis()
    plt.show()


def histogram(
    values: np.ndarray, title: str, xlabel: str, ylabel: str, marks: Mapping[str, float] | None = None
) -> None:
    axes = chart(title, xlabel, ylabel)
    axes.hist(np.ravel(values), bins=int(np.clip(np.sqrt(np.size(values)), 12, 80)), color=COLOURS[0])
    axes.locator_params(axis="y", integer=True)
    for index, (label, place) in enumerate((marks or {}).items()):
        axes.axvline(place, color=COLOURS[1 + index % 4], linestyle=("--", ":")[index % 2], label=label)
    if marks:
        axes.legend(frameon=False)
    plt.show()


def table(columns: Mapping[str, Mapping[str, object]]) -> pd.DataFrame:
    """A column for each inner mapping, with every value as text."""
    return pd.DataFrame({name: {row: str(value) for row, value in column.items()} for name, column in columns.items()})
