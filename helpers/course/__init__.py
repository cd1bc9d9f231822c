"""What only the notebooks need: a working folder, plots, exercise checks and the review widget."""

from helpers.course.checking import check
from helpers.course.lab import my_cases, my_folder, my_scans, start_lesson, use_folder
from helpers.course.plots import bars, histogram, lines, show, show_inspection, table

__all__ = [
    "bars",
    "check",
    "histogram",
    "lines",
    "my_cases",
    "my_folder",
    "my_scans",
    "show",
    "show_inspection",
    "start_lesson",
    "table",
    "use_folder",
]
