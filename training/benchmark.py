"""Speeds as ratios within one run: python -m training.benchmark. Needs requirements-dev.txt, and an idle machine."""

import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir, redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path

import cv2
import numpy as np
import tifffile
import torch
from monai.networks.nets import BasicUNet

from helpers import check_void_ratio, connect, normalize_xray
from helpers.agents.loop import run_agent
from helpers.agents.reflection import close_overlay, review_overlay
from helpers.evals.spoiling import mask_case
from helpers.imaging.normalization import clip_percentiles
from helpers.imaging.pipeline import Pipeline
from helpers.imaging.recipe import Recipe
from helpers.imaging.segmentation import Segmenter
from helpers.imaging.simulator import simulate_scan
from helpers.imaging.unet import pick_device
from xraylab.batch import inspect_paths
from xraylab.inspector import Inspector
from xraylab.ledger import Ledger

DATA = Path(__file__).parents[1] / "data"
# The peak is read in the command's own process: a forked child's figure would include its parent's memory.
MEASURED_RUN = """
import atexit, re, pathlib, xraylab.cli
status = pathlib.Path("/proc/self/status")
peak_kb = lambda: re.search(r"VmHWM:\\s+(\\d+)", status.read_text())[1] if status.exists() else "nan"
atexit.register(lambda: print(float(peak_kb()) / 1e6))
xraylab.cli.main()
"""


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The median time of `work`, after one run to warm up."""
    times = []
    for _ in range(repeats + 1):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times[1:])


def inspection_seconds(segmenter: Segmenter, paths: list[Path], out: Path) -> float:
    """Hashing, reading, all four stages, and writing the mask, overlay, thumbnail and record."""
    inspector = Inspector(Pipeline(segmentation_model=segmenter), Ledger(out), "benchmark")
    inspector.ledger.folder.mkdir(parents=True, exist_ok=True)
    return statistics.mean(seconds(partial(inspector.inspect, path, Path(path.name)), 2) for path in paths)


@torch.inference_mode()
def against_monai(paths: list[Path], out: Path) -> None:
    device, image = pick_device(), torch.rand(1, 1, 1024, 1024)
    with redirect_stdout(StringIO()):
        peer = BasicUNet(spatial_dims=2, in_channels=1, out_channels=3).eval().to(device)
    theirs = seconds(lambda: peer(image.to(device)).cpu(), 2)
    print(f"MONAI BasicUNet, one float32 pass at 1024×1024: {theirs:.2f} s")
    plain, fast = Segmenter(dtype=torch.float32), Segmenter()
    for name, ours in {
        "Our network alone, same input, float32": seconds(lambda: plain.model(image.to(device)).cpu()),
        "Whole inspection, float32": inspection_seconds(plain, paths, out),
        f"Whole inspection, {fast.dtype}": inspection_seconds(fast, paths, out),
        "Folder run, per scan": seconds(
            lambda: inspect_paths([paths[0].parent], Path(tempfile.mkdtemp(dir=out)), Recipe()), 2
        )
        / len(paths),
    }.items():
        print(f"{name}: {ours:.3f} s, {theirs / ours:.1f} times as fast")
    view = torch.rand(1, 1, 384, 384, device=device)
    sampled = seconds(lambda: fast.model.sample(view, 8).cpu(), 30)
    once = seconds(lambda: fast.model(view).float().sigmoid().cpu(), 30)
    print(f"Eight MC-dropout samples: {sampled / once:.2f} of one pass")


def against_numpy(image: np.ndarray) -> None:
    def with_numpy() -> np.ndarray:
        low, high = np.percentile(image, [2, 98])
        return (np.clip((image - low) / (high - low), 0, 1) * 255).astype(np.uint8)

    gap = np.abs(with_numpy().astype(int) - clip_percentiles(image)).max()
    ratio = seconds(with_numpy) / seconds(lambda: clip_percentiles(image), 15)
    print(f"Percentile normalization at 2048×2048: {ratio:.1f} times as fast as NumPy, within {gap} grey level")


def peak_gb(scans: Path, out: Path) -> float:
    command = [sys.executable, "-c", MEASURED_RUN, "inspect", str(scans), "--out", tempfile.mkdtemp(dir=out)]
    return float(subprocess.check_output(command, text=True).split()[-1])


def scaling(image: np.ndarray, folder: Path) -> None:
    for side in (2048, 4096, 8192):
        tifffile.imwrite(folder / "large.tif", cv2.resize(image, (side, side)))
        per_pixel = inspection_seconds(Segmenter(), [folder / "large.tif"], folder / "out") / side**2
        print(f"{side}×{side}: {per_pixel * 1e6:.3f} s per megapixel")
    print(f"8192×8192: peak memory {peak_gb(folder / 'large.tif', folder):.2f} GB")
    for count in (20, 200):
        scans = Path(tempfile.mkdtemp(dir=folder))
        for number in range(count):
            shutil.copyfile(DATA / "scan_0451.tif", scans / f"{number}.tif")
        started, peak = time.perf_counter(), peak_gb(scans, folder)
        print(
            f"{count} scans of 512×512: {time.perf_counter() - started:.1f} s with start-up, peak memory {peak:.2f} GB"
        )


def built_in_model(folder: Path) -> None:
    """Each request differs from the one before, so only the turns within a request share the cache."""
    client, model = connect()
    request = "Normalize scan_0451.tif, then check the void ratio in scan_0451_mask.png, "
    request += "and tell me if it needs a human review."
    overlays = [close_overlay(case.image, case.masks) for case in (mask_case(1, n, "good") for n in range(8))]
    overlay_s = seconds(lambda: review_overlay(client, model, overlays.pop()), 3)
    with chdir(shutil.copytree(DATA, folder / "data")):
        times = []
        for _ in range(3):
            review_overlay(client, model, overlays.pop())
            trace = run_agent(client, model, request, [normalize_xray, check_void_ratio])
            times.append(sum(step.seconds for step in trace.steps))
    print(
        f"A request with {len(trace.calls)} tool calls: {statistics.median(times):.1f} s. An overlay: {overlay_s:.1f} s"
    )


def main() -> None:
    device = pick_device()
    name = torch.cuda.get_device_name() if device.type == "cuda" else torch.cpu.get_capabilities().get("cpu_name")
    print(f"{platform.system()}, {os.cpu_count()} cores, {device}: {name}")
    images = [simulate_scan([900, n], 1024, ("qfn", "die_attach", "bga")[n % 3]).image for n in range(9)]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "scans").mkdir()
        for number, image in enumerate(images):
            tifffile.imwrite(folder / "scans" / f"{number}.tif", image)
        against_monai(sorted((folder / "scans").iterdir()), folder / "out")
        against_numpy(np.tile(images[0], (2, 2)))
        scaling(images[0], folder)
        built_in_model(folder)


if __name__ == "__main__":
    main()
