"""The layout of summary.json. A number that does not exist or apply is null, never NaN."""

from typing import Any, Literal, NotRequired, TypedDict

from dosevox.clinical.kinds import Kind

RESULTS_FORMAT = "dosevox-results"
RESULTS_VERSION = 2
# Beside the methods, these name a region and models.
WHOLE_REGION, SOURCES, COMBINED = "whole_region", "sources", "combined"
SOURCES_CREDIBLE, CREDIBLE_LEVEL = "sources_credible", 0.95
TWINS = " + "  # Joins the names of a left and a right structure that compete as one.


class Patients(TypedDict):
    listed: int
    analysed: int
    excluded: dict[str, str]  # id: reason
    kept: dict[str, str]  # id: the user's reason for keeping a patient whom the gate refused
    notes: dict[str, list[str]]  # id: remarks, such as a missing registration structure
    joined_by: NotRequired[str]  # How maps made elsewhere were matched to the table's rows.


class OutcomeSummary(TypedDict):
    name: str
    column: str
    label: NotRequired[str | None]  # The user's words for it.
    event_from: float | None
    kind: Kind
    events: int | None
    covariates: list[str]
    strata: str | None
    # Times to event only.
    time_column: NotRequired[str]
    median_follow_up: NotRequired[float | None]
    competing_events: NotRequired[int]


class TemplateSummary(TypedDict):
    kind: Literal["median", "patient", "atlas", "average", "first_study"]
    patient: str | None
    kept: bool  # An earlier run chose it, and today's cohort would have chosen another.


class RegistrationSummary(TypedDict):
    engine: Literal["demons", "elastix", "external"]
    structures: list[str]
    guide: bool
    spacing_mm: float
    template: TemplateSummary
    mirrored: Literal["left", "right"] | None  # The side of the maps that is ipsilateral.
    fwhm_mm: float
    fwhm_source: str
    folded_share_max: float
    misplaced: NotRequired[dict[str, list[str]]]  # By patient, the contours that the CT belies.
    substructures: NotRequired[list[str]]  # Those drawn on the template alone.
    retried: int
    failed: int
    failure_outcome_p: float | None  # Is failing the gate tied to the outcome?
    failure_outcome_test: str | None


class SurfaceSummary(TypedDict):
    """The study is of this organ's wall. All sizes named ``_cc`` are then areas, in cm²."""

    organ: str
    method: str
    rows: int
    columns: int
    length_mm: float | None
    anchor: str | None
    mirrored: str | None
    fwhm_mm: float


class AnalysisSummary(TypedDict):
    dose_quantity: str  # Such as "Physical dose" or "EQD2 (α/β = 3 Gy)"; always in Gy.
    region: list[str] | None
    tested_voxels: int
    tested_volume_cc: float
    constant_voxels: int
    uncovered_voxels: NotRequired[int]
    tested_share: dict[str, float]  # by structure of the template
    # By organ, the patients' median of its mean physical dose, in their own anatomy.
    structure_doses_gy: NotRequired[dict[str, float]]
    permutations: int
    enumerated: bool
    outcomes: NotRequired[list[str]]  # All that the study tested, the first one first.
    safeguards: NotRequired[dict[str, Any]]  # The fields of `dosevox.Safeguards`.
    folds: int
    repeats: NotRequired[int]  # Of the whole cross-validation.
    search_permutations: int
    no_sources_because: NotRequired[str]  # Why none could be sought, such as too few events.
    effect_map: str  # The name of the map that a clinician reads first.


class MethodSummary(TypedDict):
    global_p: float | None
    global_p_interval: list[float] | None
    observed_max: float | None
    threshold: float | None  # T* for max_t
    p_across_outcomes: NotRequired[float]  # The global p, corrected for all of a study's outcomes.


class InteractionSummary(TypedDict):
    """Its maps and regions are named ``<name>_by_<factor>``."""

    patients: int
    term: (
        str  # Such as "chemotherapy[yes]" or "age". As it rises, the effect is stronger or weaker.
    )
    tests: dict[str, MethodSummary]
    stronger_cc: dict[str, float]  # by method
    weaker_cc: dict[str, float]
    # In the model <region>_by_<factor>: region, and the product's estimate per Gy, lower, upper, p.
    product: NotRequired[dict[str, Any]]


class Spread(TypedDict):
    median: float
    min: float
    max: float


class Overlap(TypedDict):
    share_of_region: float
    share_of_structure: float


class RegionSummary(TypedDict):
    volume_cc: float
    less_dose_volume_cc: float
    least_p: float | None  # Above the global p if less dose elsewhere is the stronger finding.
    clusters: int
    structures: dict[str, Overlap]
    mean_dose_gy: dict[str, Spread]  # by group: all, and event and no_event where there are events
    mann_whitney_p: float | None


class SourceSummary(TypedDict):
    p: float  # Corrected, and given the other sources.
    direction: Literal["more", "less"]  # Which dose goes with the outcome.
    slope_per_gy: float  # Of the linear predictor, adjusted for the covariates.
    volume_cc: float
    credible_cc: float
    places: int  # The separate parts of the credible set.
    touches_edge: bool  # Of what was tested.
    centre_mm: list[float]
    # The probability that it is each structure, pair of twins or whole_region, highest first.
    structures: dict[str, float]
    local_probability: float  # That it is none of them.
    region_overlaps: dict[str, Overlap]
    credible_overlaps: dict[str, Overlap]
    within: dict[str, list[float]]  # Its offset in each structure that it meets, in SDs along LPS.


class ReplicationSummary(TypedDict):
    """The first study's t map and regions are here too, named ``first_<name>``."""

    # Its outcome, patients, events and covariates, its model's per_gy, and its source's centre_mm.
    first: dict[str, Any]
    overlap_checked: bool  # Its patients would have been recognised among these.
    hypothesis: str | None  # "sources" or, if it had none, its region; None if it found nothing.
    replicated: bool | None
    p: float | None  # One-sided.
    untestable: NotRequired[str]  # Why a hypothesis has no p.
    direction: NotRequired[Literal["more", "less"]]
    patients: NotRequired[int]
    per_gy: NotRequired[dict[str, float] | None]  # Adjusted: estimate, lower, upper.
    p_given_whole_region: NotRequired[float]
    # If it had several sources: each one's direction, centre_mm, and p given the others.
    sources: NotRequired[list[dict[str, Any]]]
    agreement: dict[str, Any]  # t_correlation, dice (by region), credible_sets_meet


class Gain(TypedDict, total=False):
    """A validated score, less that of the whole region's model in the same patients and folds."""

    gain_validated: float | None
    gain_validated_ci: list[float] | None


class ModelSummary(Gain):
    """Binary outcomes fill the AUCs; continuous and time-to-event ones the C-indices."""

    auc_apparent: float | None
    auc_validated: float | None
    c_index_apparent: float | None
    c_index_validated: float | None
    # 95% intervals, as [lower, upper].
    auc_validated_ci: NotRequired[list[float] | None]
    c_index_validated_ci: NotRequired[list[float] | None]
    calibration_slope_validated: NotRequired[float | None]
    brier_validated: NotRequired[float | None]
    fold_scores: list[float]
    folds_with_region: int
    folds_without_region: NotRequired[int]
    # The odds ratio, hazard ratio or slope per Gy: estimate, lower, upper, p.
    per_gy: dict[str, float | None] | None
    # Binary outcomes only: Mean of the held-out ROC curves, at 101 even false-positive rates.
    roc_validated: NotRequired[list[float]]
    roc_apparent: NotRequired[list[float]]
    # With centres: <score>_within_centre, its _ci, and <score>_leave_centre_out.
    centres: NotRequired[dict[str, Any]]
    # The survival or development summary that the model's own report sections are drawn from.
    details: NotRequired[dict[str, Any]]
    # A region's curve, D50, γ50, constraints and ratios, adjusted for the covariates.
    dose_response: NotRequired[dict[str, Any] | None]


class Robustness(TypedDict, total=False):
    """Each entry is present if that check ran. Tables and maps of the same name go with it."""

    method: str
    # resamples, share_found, median_frequency_in_region; maps/selection_frequency
    stability: dict[str, Any]
    # One per variant: change ("fwhm" | "template" | "engine"), value, volume_cc, global_p, dice.
    # The value of a template is its number; tables/variants names the patient.
    variants: list[dict[str, Any]]
    # peak_t, peak_t_min, peak_t_max, least_share_kept; tables/influence
    influence: dict[str, Any]
    # peak_mm; maps/peak_correlation
    peak_correlation: dict[str, Any]
    # base (terms), score ("auc" | "c_index"), base_apparent, base_validated, with_region_apparent,
    # with_region_validated, gain_validated, gain_validated_ci, fold_gains
    added_value: dict[str, Any]
    # structure, simulations, and effects: one per odds_ratio_per_sd, with power, power_interval,
    # median_dice, median_share_of_structure, median_peak_distance_mm, median_credible_cc and
    # patients; by_patients: the same for every number of patients
    power: dict[str, Any]


class Summary(TypedDict):
    format: str
    format_version: int
    versions: dict[str, str]
    settings: dict[str, Any]  # The study file with its defaults filled in, seeds included.
    patients: Patients
    outcome: OutcomeSummary
    registration: RegistrationSummary | None  # None for maps that were registered elsewhere.
    surface: NotRequired[SurfaceSummary | None]
    analysis: AnalysisSummary
    tests: dict[str, MethodSummary]  # by method
    interactions: NotRequired[dict[str, InteractionSummary]]  # by factor
    sources: NotRequired[list[SourceSummary]]  # Strongest first. Absent if they were turned off.
    replication: NotRequired[ReplicationSummary]
    regions: dict[str, RegionSummary]  # by method, whole_region and sources
    models: dict[str, ModelSummary]  # by method, whole_region, sources, and combined if asked for
    robustness: Robustness
    notes: list[str]  # Remarks on the whole cohort. They may name patients.
    other_outcomes: list[str]  # Each has a results folder of its own under outcomes/.
    shareable: NotRequired[bool]  # True in a copy without ids, paths or patient rows.
