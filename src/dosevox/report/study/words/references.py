"""The papers that a methods text may cite."""

_REFERENCES = {
    "voxel_based": "Palma G, Monti S, D'Avino V, et al. A voxel-based approach to explore local "
    "dose differences associated with radiation-induced lung damage. Int J Radiat Oncol Biol Phys "
    "2016;96:127-133.",
    "demons": "Vercauteren T, Pennec X, Perchant A, Ayache N. Symmetric log-domain diffeomorphic "
    "registration: a demons-based approach. MICCAI 2008:754-761.",
    "elastix": "Klein S, Staring M, Murphy K, Viergever MA, Pluim JPW. elastix: a toolbox for "
    "intensity-based medical image registration. IEEE Trans Med Imaging 2010;29:196-205.",
    "mhd": "Dubuisson MP, Jain AK. A modified Hausdorff distance for object matching. Proc 12th "
    "Int Conf Pattern Recognition 1994;1:566-568.",
    "overlap": "Acosta O, Drean G, Ospina JD, et al. Voxel-based population analysis for "
    "correlating local dose and rectal toxicity in prostate cancer radiotherapy. Phys Med Biol "
    "2013;58:2581-2595.",
    "step_down": "Westfall PH, Young SS. Resampling-based multiple testing: examples and methods "
    "for p-value adjustment. New York: Wiley; 1993.",
    "corrected": "Nadeau C, Bengio Y. Inference for the generalization error. Mach Learn "
    "2003;52:239-281.",
    "max_t": "Chen C, Witte M, Heemsbergen W, van Herk M. Multiple comparisons permutation test "
    "for image based data mining in radiotherapy. Radiat Oncol 2013;8:293.",
    "tfce": "Smith SM, Nichols TE. Threshold-free cluster enhancement: addressing problems of "
    "smoothing, threshold dependence and localisation in cluster inference. NeuroImage "
    "2009;44:83-98.",
    "clusters": "Nichols TE, Holmes AP. Nonparametric permutation tests for functional "
    "neuroimaging: a primer with examples. Hum Brain Mapp 2002;15:1-25.",
    "fdr": "Benjamini Y, Hochberg Y. Controlling the false discovery rate: a practical and "
    "powerful approach to multiple testing. J R Stat Soc B 1995;57:289-300.",
    "fine_mapping": "Wang G, Sarkar A, Carbonetto P, Stephens M. A simple new approach to variable "
    "selection in regression, with application to genetic fine mapping. J R Stat Soc B "
    "2020;82:1273-1300.",
    "firth": "Firth D. Bias reduction of maximum likelihood estimates. Biometrika 1993;80:27-38.",
    "cox": "Cox DR. Regression models and life-tables. J R Stat Soc B 1972;34:187-220.",
    "mccullagh": "McCullagh P. Regression models for ordinal data. J R Stat Soc B 1980;42:109-142.",
    "harrell": "Harrell FE, Califf RM, Pryor DB, Lee KL, Rosati RA. Evaluating the yield of "
    "medical tests. JAMA 1982;247:2543-2546.",
}


class Citations:
    """Numbers papers in the order in which they are first cited."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def __call__(self, key: str) -> str:
        return f"[{self._numbers.setdefault(key, len(self._numbers) + 1)}]"

    def references(self) -> list[str]:
        return [_REFERENCES[key] for key in self._numbers]
