"""The sections of a study file that steer registration, analysis and modelling."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from dosevox.core.values import quoted
from dosevox.dose.surface_options import SurfaceOptions
from dosevox.inference.methods import METHODS, Method
from dosevox.inference.options import MOST_PERMUTATIONS, InferenceOptions, PermutationOptions
from dosevox.io.summary import SOURCES, WHOLE_REGION
from dosevox.registration.options import RegistrationOptions
from dosevox.study.settings.base import Names, Section, StudyPath, keys_of

Width = Annotated[float, Field(ge=0, le=100)]
Repeats = Annotated[int, Field(ge=0, le=10_000)]
FEWEST_SIMULATED, MOST_SIMULATED = 10, 5000  # Patients in a cohort of the power check.

# Every results folder holds these three, whatever else is asked for.
STANDARD_METHODS: tuple[Method, ...] = ("max_t", "tfce", "uncorrected")

_RegistrationKeys: Any = keys_of(RegistrationOptions)
_SurfaceKeys: Any = keys_of(SurfaceOptions)
_InferenceKeys: Any = keys_of(InferenceOptions)
_PermutationKeys: Any = keys_of(PermutationOptions)


class RegistrationSettings(_RegistrationKeys):
    """``[registration]``: how patients are brought into one anatomy."""

    structures: Annotated[Names, Field(min_length=1)] | None = None
    """They set the field, the affine and the guidance. Absent: the organs that everyone has."""
    template: Literal["median", "average"] = "median"
    """The most typical patient, or an average of the cohort."""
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


class SurfaceSettings(_SurfaceKeys):
    """``[surface]``: how the organ that ``[analysis] surface`` names is unfolded."""

    anchor: str | None = None
    """A structure, such as the prostate. The level of its centre becomes the middle of the map."""


class AnalysisSettings(_PermutationKeys, _InferenceKeys):
    """``[analysis]``: the voxel-wise test, and the validation of its regions."""

    region: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """The template's structures whose union is tested. Absent: the field inside the body."""
    surface: str | None = None
    """A hollow organ whose unfolded wall is tested, and not a volume. No CT is registered."""
    substructures: StudyPath | None = None
    """A label map, or any file of structures, on the template patient or the results' mean CT. They
    name regions, compete as sources and give everyone a dose, and nobody is registered again."""
    replicate: StudyPath | None = None
    """An earlier study's results, or their shareable copy, to test in that study's anatomy."""
    exclude_structures: tuple[str, ...] = ()
    """Each patient's dose inside their own copy of these, such as the tumour, counts as unknown."""
    covariates: tuple[str, ...] = ()
    """What to adjust for: columns, structure metrics, and terms like "log(PTV70_volume)"."""
    interactions: tuple[str, ...] = ()
    """Columns for which to test where the effect of dose differs with them."""
    strata: str | None = None
    """The column, such as the centre, within whose groups outcomes are shuffled."""
    methods: tuple[Method, ...] = STANDARD_METHODS
    """Corrections beyond max_t, tfce and uncorrected, which always run."""
    fwhm_mm: Width | Literal["auto"] = "auto"
    """The smoothing of the dose. "auto" follows the match of organs that did not guide."""
    sources: bool = True
    """Seek where dose acts, and not only where it correlates, and validate a model of that."""
    folds: int = Field(5, ge=2, le=100)
    """Folds of the cross-validation, each of which repeats the region search."""
    repeats: int = Field(5, ge=1, le=100)
    """How often the whole cross-validation is done, each time with other folds."""
    search_permutations: int = Field(1000, ge=1, le=MOST_PERMUTATIONS)
    """The most permutations of each repeated search: in folds, resamples and simulations."""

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
    """Columns of the cohort's table, or terms such as "log(age)" and "tfce_mean_dose*sex"."""
    dvh: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """DVH metrics by structure, in each patient's own anatomy: {heart = ["Dmean", "V30Gy"]}."""
    region: str | None = None
    """The one region whose mean dose competes. Absent: that of ``[robustness] method``."""
    selection: str = "elastic_net"
    """How predictors are chosen, as in ``develop_model``."""
    allow_protective: tuple[str, ...] = ()
    """Organ doses, by name or pattern, that may lower the risk in a selected model."""

    @field_validator("region")
    @classmethod
    def _corrected(cls, region: str | None) -> str | None:
        allowed = [*(name for name in METHODS if name != "uncorrected"), SOURCES, WHOLE_REGION]
        if region not in (None, *allowed):
            raise ValueError(f"give one of {quoted(allowed)}")
        return region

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
    """Repeat the test with each of these smoothings."""
    other_templates: int = Field(0, ge=0, le=20)
    """Repeat the study with this many other patients as the template."""
    other_engine: bool = False
    """Repeat the study with the other registration engine."""
    power_structure: str | None = None
    """The template's structure in which to plant an effect."""
    power_effects: tuple[Annotated[float, Field(ge=1, le=1000)], ...] = (2.0, 4.0)
    """Odds ratios, or hazard ratios, per standard deviation of that structure's mean dose."""
    power_patients: tuple[Annotated[int, Field(ge=FEWEST_SIMULATED, le=MOST_SIMULATED)], ...] = ()
    """Other numbers of patients to simulate, beside the cohort's own."""
    power_simulations: int = Field(50, ge=1, le=10_000)
    """Simulated outcomes for each effect and each number of patients."""

    @model_validator(mode="after")
    def _planted_somewhere(self) -> Self:
        if self.power_patients and not self.power_structure:
            raise ValueError("power_patients needs the power_structure to plant an effect in")
        return self
