"""The sections of a study file that steer registration, analysis and modelling."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from dosevox.inference.methods import Method
from dosevox.study.settings.base import Section, StudyPath

Width = Annotated[float, Field(ge=0, le=100)]
Permutations = Annotated[int, Field(ge=1, le=1_000_000)]
Repeats = Annotated[int, Field(ge=0, le=10_000)]

# Every results folder holds these three, whatever else is asked for.
STANDARD_METHODS: tuple[Method, ...] = ("max_t", "tfce", "uncorrected")


class RegistrationSettings(Section):
    """``[registration]``: how patients are brought into one anatomy."""

    structures: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """They set the field, the affine and the guidance. Absent: the organs that everyone has."""
    guide: bool = True
    """False: only CT intensities drive the deformable step."""
    spacing_mm: float = Field(2.0, ge=0.5, le=20)
    engine: Literal["demons", "elastix"] = "demons"
    open_ended: tuple[str, ...] | None = None
    """Structures whose ends are a contouring habit. Absent: rectum, oesophagus and cord."""
    template: Literal["median", "average"] = "median"
    template_patient: str | None = None
    """The id of the patient to use as the template."""
    atlas: StudyPath | None = None
    """The folder of an outside CT with structures, to use as the template."""
    fields: StudyPath | None = None
    """A folder of ITK displacement fields made elsewhere, each named by its patient's id."""

    @model_validator(mode="after")
    def _one_template(self) -> Self:
        named = [self.template_patient is not None, self.atlas is not None]
        if sum(named) + (self.template == "average") > 1:
            raise ValueError('give only one of template = "average", template_patient and atlas')
        if self.fields is not None and not any(named):
            raise ValueError("fields needs the template_patient or atlas that they start from")
        return self


class AnalysisSettings(Section):
    """``[analysis]``: the voxel-wise test, and the validation of its regions."""

    region: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """The template's structures whose union is tested. Absent: the field inside the body."""
    exclude_structures: tuple[str, ...] = ()
    """Each patient's dose inside their own copy of these, such as the tumour, counts as unknown."""
    min_coverage: float = Field(1.0, gt=0, le=1)
    """Below 1, a voxel is tested on the patients who cover it, if at least this share do."""
    covariates: tuple[str, ...] = ()
    strata: str | None = None
    """The column, such as the centre, within whose groups outcomes are shuffled."""
    methods: tuple[Method, ...] = STANDARD_METHODS
    """Corrections beyond max_t, tfce and uncorrected, which always run."""
    permutations: Permutations = 5000
    alternative: Literal["two-sided", "greater", "less"] = "two-sided"
    alpha: float = Field(0.05, gt=0, le=0.5)
    fwhm_mm: Width | Literal["auto"] = "auto"
    connectivity: Literal[6, 18, 26] = 6
    tfce_e: float = Field(0.5, gt=0, le=4)
    tfce_h: float = Field(2.0, ge=0, le=4)
    cluster_p: float = Field(0.001, gt=0, lt=0.5)
    """The voxel-wise p that forms clusters for cluster_extent and cluster_mass."""
    folds: int = Field(5, ge=2, le=100)
    """Folds of the cross-validation, each of which repeats the region search."""
    search_permutations: Permutations = 1000
    """The most permutations of each repeated search: in folds, resamples and simulations."""
    seed: int = Field(0, ge=0)

    @field_validator("methods")
    @classmethod
    def _with_standard(cls, methods: tuple[Method, ...]) -> tuple[Method, ...]:
        return tuple(dict.fromkeys((*STANDARD_METHODS, *methods)))

    def for_repeats(self) -> Self:
        """The settings of a search that is repeated in folds, resamples and simulations."""
        fewer = min(self.permutations, self.search_permutations)
        return self.model_copy(update={"permutations": fewer})


class ModelSettings(Section):
    """``[model]``: one model in which region doses, DVH metrics and table columns compete."""

    columns: tuple[str, ...] = ()
    """Columns of the cohort's table."""
    dvh: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """DVH metrics by structure, in each patient's own anatomy: {heart = ["Dmean", "V30Gy"]}."""
    selection: str = "elastic_net"

    @property
    def wanted(self) -> bool:
        return bool(self.columns or self.dvh)


class RobustnessSettings(Section):
    """``[robustness]``: checks of whether the region is real."""

    method: Method = "tfce"
    """The method whose region is examined."""
    influence: bool = True
    """Leave out each patient in turn."""
    peak_correlation: bool = True
    """Map how dose at the peak correlates with dose everywhere else."""
    added_value: bool = True
    """Whether the region's dose adds to the whole analysis region's and the covariates."""
    resamples: Repeats = 0
    """Map how often each voxel is selected over this many resampled cohorts."""
    other_fwhm_mm: tuple[Width, ...] = ()
    other_templates: int = Field(0, ge=0, le=20)
    """Repeat the study with this many other patients as the template."""
    other_engine: bool = False
    power_structure: str | None = None
    """The template's structure in which to plant an effect."""
    power_effects: tuple[Annotated[float, Field(ge=1, le=1000)], ...] = (2.0, 4.0)
    """Odds ratios per standard deviation of that structure's mean dose."""
    power_simulations: int = Field(50, ge=1, le=10_000)
