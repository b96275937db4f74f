"""The settings of PET metrics and radiomics. Each field is a key of study.toml and a keyword."""

from dataclasses import dataclass
from typing import Literal

from dosevox.core.errors import DosevoxError
from dosevox.core.options import Options, option

IMAGES = ("ct", "pet", "dose")
TEXTURES = ("glcm", "glrlm", "glszm", "gldzm", "ngtdm", "ngldm")
FAMILIES = (
    "morphology",
    "local_intensity",
    "statistics",
    "intensity_histogram",
    "intensity_volume_histogram",
    *TEXTURES,
)
AGGREGATIONS = (
    "2d_average",
    "2d_slice_merge",
    "2.5d_direction_merge",
    "2.5d_volume_merge",
    "3d_average",
    "3d_volume_merge",
)
_USUAL_FAMILIES = (
    "morphology",
    "statistics",
    "intensity_histogram",
    *(texture for texture in TEXTURES if texture != "gldzm"),
)
_PET_FACTS = ("weight_kg", "height_m", "sex", "injected_mbq", "uptake_min")


@dataclass(frozen=True, kw_only=True)
class PetOptions(Options):
    """How to read a patient's PET, and what to measure on it."""

    tumour: str | None = option(
        None, "The contour of the primary tumour. Without it, there are no metabolic metrics."
    )
    lesions: tuple[str, ...] = option(
        (), "The contours of further lesions, which count towards the whole body's MTV and TLG."
    )
    threshold_percent: float = option(
        41.0,
        "Each lesion is segmented at this share of its own maximum. 0 takes the whole contour.",
        least=0,
        most=100,
    )
    threshold_suv: float | None = option(None, "Segment at this SUV instead.", least=0, most=100)
    align: Literal["auto", "always", "never"] = option(
        "auto", 'Whether to align the PET to the CT rigidly. "auto" does if their frames differ.'
    )
    series: str | None = option(None, "The PET series, by number, description or UID.")
    weight_column: str | None = option(None, "The column of weights in kg, to replace the tag.")
    height_column: str | None = option(None, "The column of heights in m, to replace the tag.")
    sex_column: str | None = option(None, "The column of sexes (M, F or O), to replace the tag.")
    injected_mbq_column: str | None = option(None, "The column of activities, to replace the tag.")
    uptake_min_column: str | None = option(None, "The column of uptake times, to replace the tags.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.threshold_percent < 1:  # 0.41 is a slip for 41.
            raise DosevoxError(
                f"threshold_percent is {self.threshold_percent}.", fix="Give a value from 1 to 100."
            )
        if self.lesions and self.tumour is None:
            raise DosevoxError("lesions are named, but no tumour.", fix="Name its contour too.")

    @property
    def fact_columns(self) -> dict[str, str]:
        """By keyword of ``read_suv``, the column that supplies its value."""
        columns = (
            self.weight_column,
            self.height_column,
            self.sex_column,
            self.injected_mbq_column,
            self.uptake_min_column,
        )
        return {fact: name for fact, name in zip(_PET_FACTS, columns, strict=True) if name}

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of the patient table that are needed."""
        return tuple(self.fact_columns.values())


@dataclass(frozen=True, kw_only=True)
class RadiomicsOptions(Options):
    """Which radiomic features to compute."""

    structures: tuple[str, ...] = option((), "The contours whose features are computed.")
    images: tuple[str, ...] = option(
        ("ct",), "The images on which they are computed.", choices=IMAGES, not_empty=True
    )
    spacing_mm: float = option(
        2.0, "The size of the cubic voxels to which the image is resampled.", least=0.25, most=10
    )
    bin_width_hu: float = option(25.0, "A grey level of CT, from -1000 HU.", least=1, most=1000)
    bin_width_suv: float = option(0.25, "A grey level of PET, from 0 SUV.", least=0.01, most=10)
    bin_width_gy: float = option(1.0, "A grey level of dose, from 0 Gy.", least=0.01, most=20)
    ct_range_hu: tuple[float, float] | None = option(
        None, "Only CT voxels within these limits count, and grey levels start at the lower one."
    )
    families: tuple[str, ...] = option(
        _USUAL_FAMILIES, "The IBSI feature families.", choices=FAMILIES, not_empty=True
    )
    aggregations: tuple[str, ...] = option(
        ("3d_volume_merge",),
        "How texture is gathered over directions and slices.",
        choices=AGGREGATIONS,
        not_empty=True,
    )
    log_sigmas_mm: tuple[float, ...] = option(
        (2.0, 3.0, 4.0), "One Laplacian of Gaussian image per width.", least=0.25, most=20
    )
    wavelet: str = option("coif1", 'The wavelet whose eight first images are used, or "none".')
    filtered_bins: int = option(
        32, "The number of grey levels of a filtered image, which has no unit.", least=2, most=1024
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        limits = self.ct_range_hu
        if limits is not None and not (len(limits) == 2 and limits[0] < limits[1]):
            raise DosevoxError(f"ct_range_hu is {limits}.", fix="Give [lowest, highest].")
