"""The settings of one product, and the TOML file that holds them."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

Fraction = Annotated[float, Field(ge=0, le=1, strict=True)]
TEMPLATE = Path(__file__).with_name("recipe.toml")


def read_text(path: Path) -> str:
    """UTF-8 text, with or without the mark that Windows programs put first."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{path.name} is not UTF-8 text. Save it again with the encoding UTF-8.") from error
    return text


def explain(error: ValidationError) -> str:
    """One line that names each wrong key and its value."""
    return "; ".join(
        f"{'.'.join(map(str, problem['loc']))} = {problem['input']!r}: {problem['msg']}"
        for problem in error.errors()[:5]
    )


class Region(BaseModel):
    """A rectangle in pixels, measured from the top left corner."""

    model_config = ConfigDict(extra="forbid", frozen=True)
    x: int = Field(ge=0)
    y: int = Field(ge=0)
    width: int = Field(gt=0)
    height: int = Field(gt=0)

    @property
    def window(self) -> tuple[slice, slice]:
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)


class Recipe(BaseModel):
    """recipe.toml, beside this file, explains each setting."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
    void_limit: Fraction = 0.3
    largest_void_limit: Fraction | None = None
    review_band: Fraction = 0.03
    expected_joints: int | None = Field(default=None, gt=0, strict=True)
    polarity: Literal["metal_dark", "metal_bright"] = "metal_dark"
    um_per_px: float | None = Field(default=None, gt=0, strict=True)
    keep: tuple[Region, ...] = ()
    exclude: tuple[Region, ...] = ()

    @model_validator(mode="after")
    def check_band(self) -> Self:
        if self.review_band >= 0.5:
            raise ValueError("review_band is a fraction of the joint's area, such as 0.03 for 3 points")
        return self

    def with_limit(self, limit: float) -> Self:
        if not 0 <= limit <= 1:
            raise ValueError(f"The threshold is a fraction from 0 to 1, such as 0.3 for 30%. Got {limit}.")
        return self.model_copy(update={"void_limit": float(limit)})

    def wanted(self, shape: tuple[int, ...]) -> np.ndarray:
        """The pixels inside a `keep` region (all, if there is none) and outside every `exclude` region."""
        wanted = np.full(shape, not self.keep)
        for region in self.keep:
            wanted[region.window] = True
        for region in self.exclude:
            wanted[region.window] = False
        return wanted


def load_recipe(path: str | Path) -> Recipe:
    path = Path(path)
    try:
        if not (settings := tomllib.loads(read_text(path))):
            raise ValueError(f"{path.name} holds no setting. Was it saved? It needs a line such as void_limit = 0.25.")
        return Recipe.model_validate(settings)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f'{path.name}: {error}. Write numbers as 0.25, and text in straight "quotes".') from error
    except ValidationError as error:
        raise ValueError(
            f"{path.name}: {explain(error)}. Limits run from 0 to 1; the keys are {', '.join(Recipe.model_fields)}."
        ) from error
