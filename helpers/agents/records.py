"""What the tools return. A record's `str` is the short text that a model reads."""

from typing import Self

from pydantic import BaseModel

from helpers.imaging.measuring import Measurement
from helpers.imaging.verdict import Status, Verdict


class VoidReport(BaseModel):
    """A verdict, and the counts behind it. The ratios are null if nothing could be measured."""

    status: Status
    reason: str
    threshold: float
    void_ratio: float | None
    worst_joint_void_ratio: float | None
    void_px: int
    chip_px: int
    joints: int
    uncertainty: float | None = None
    mask_path: str | None = None

    @classmethod
    def of(cls, verdict: Verdict, measurement: Measurement, threshold: float) -> Self:
        return cls(
            status=verdict.status,
            reason=verdict.reason,
            threshold=threshold,
            void_ratio=measurement.void_ratio,
            worst_joint_void_ratio=measurement.worst.void_ratio if measurement.worst else None,
            void_px=measurement.void_px,
            chip_px=measurement.chip_px,
            joints=len(measurement.joints),
        )

    def __str__(self) -> str:
        if self.void_ratio is None:
            return f"void_ratio=none status={self.status} reason: {self.reason}"
        counts = f"void_px={self.void_px} chip_px={self.chip_px} joints={self.joints}"
        head = f"void_ratio={self.void_ratio:.3f} status={self.status} threshold={self.threshold:g}"
        return f"{head} {counts} reason: {self.reason}"


class NormalizedScan(BaseModel):
    """One new PNG for each page of the scan."""

    paths: list[str]
    assumptions: list[str]

    def __str__(self) -> str:
        return "\n".join(self.paths)


class ScanList(BaseModel):
    """The first of `total` matching scans."""

    total: int
    scans: list[str]

    def __str__(self) -> str:
        rest = " and more. Narrow the search to see them" if self.total > len(self.scans) else ""
        return f"Found {self.total} scans: {', '.join(self.scans)}{rest}." if self.scans else "Found no scans."
