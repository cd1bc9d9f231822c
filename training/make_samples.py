"""Make the sample scans in data/: python -m training.make_samples"""

from pathlib import Path

from helpers.evals.cases import pad_cases
from helpers.imaging.simulator import SimulatedScan, simulate_scan
from helpers.imaging.simulator.saving import save_simulated

DATA = Path("data")


def main() -> None:
    featured = {
        "scan_0451": simulate_scan(485, 512, "qfn", voiding=0.45, lifted=False),
        "scan_0452": simulate_scan(465, 384, "qfn", voiding=0.12, lifted=False),
        "scan_0453": simulate_scan(494, 384, "bga", voiding=0.3, lifted=False),
        "scan_0454": simulate_scan(458, 384, "die_attach", voiding=0.1, lifted=True),
    }
    for name, scan in featured.items():
        save_simulated(scan, DATA / f"{name}.tif", DATA / f"{name}_mask.png")
    for number, case in enumerate(pad_cases(16, seed=10, carrier=0.06), 1):
        scan, name = SimulatedScan(case.scan.pixels, case.truth, "qfn"), f"part_{number:02}"
        save_simulated(scan, DATA / "samples" / "images" / f"{name}.tif", DATA / "samples" / "masks" / f"{name}.png")


if __name__ == "__main__":
    main()
