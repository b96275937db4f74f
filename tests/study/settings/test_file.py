import ast
import inspect
import pickle

import pytest

import dosevox as dv
from dosevox.study.settings.base import Section

LEAST = '[cohort]\npatients = "patients"\ntable = "t.csv"\n[outcome]\ncolumn = "rp"\n'


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "study.toml").write_bytes(text.encode(encoding))
        return dv.load_study(tmp_path / "study.toml")

    return load


def test_paths_are_relative_to_the_file_and_defaults_are_filled(load, tmp_path):
    study = pickle.loads(pickle.dumps(load(LEAST)))
    assert study.cohort.patients == tmp_path / "patients"
    assert (study.file, study.folder) == (tmp_path / "study.toml", tmp_path)
    assert (study.analysis.permutations, study.registration.spacing_mm) == (5000, 2.0)


def test_a_study_in_python_equals_its_file(load, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    built = dv.Study(cohort={"patients": "patients", "table": "t.csv"}, outcome={"column": "rp"})
    assert built.model_dump() == load(LEAST).model_dump()
    assert dv.Study(**built.model_dump(mode="json")) == built
    with pytest.raises(dv.DosevoxError, match="Did you mean 'column'"):
        dv.Study(cohort=built.cohort, outcome={"colum": "rp"})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_from_windows(load, encoding):
    text = LEAST.replace("rp", "toxicité").replace("\n", "\r\n")
    assert load(text, encoding).outcome.column == "toxicité"


def test_all_problems_are_listed_at_once(load):
    text = LEAST + "seed = 1\n[analysis]\npermutation = 10\nfwhm_mm = 'wide'\n[registraton]\n"
    text += "[features.radiomics]\nspacing_mm = 99\n[features.pet]\ntumor = 'a'\n"
    with pytest.raises(dv.DosevoxError) as refusal:
        load(text)
    assert len(refusal.value.problems) == 6
    for part in (
        "Move it under [analysis]",
        "Did you mean 'permutations'?",
        "[analysis] fwhm_mm is 'wide'",
        "Did you mean 'registration'?",
        "Did you mean 'tumour'?",
        "spacing_mm is 99",
    ):
        assert part in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[dose]\nquantity = 'EQD2'", "α/β has no default"),
        ("[dose]\nalpha_beta_gy = 3", "needs quantity"),
        ("[patients.p1]\nplan = 'a'", "Did you mean 'plans'"),
        ("[patients.p1]\ndose_scale = -1", r"\[patients.p1\] dose_scale is -1"),
        ("[structures]\na = ['Lung L']\nb = ['lung_l']", "both 'a' and 'b'"),
        ("[derived.a]\nunion = 'b'\n[derived.b]\nunion = 'A'", "out of itself"),
        ("[derived.a]\nminus = 'b'", "starts from"),
        ("[outcomes.RP]\ncolumn = 'x'", "share a name"),
        ("[features]\ndvh = {heart = ['Dmaen']}", "Dmaen"),
        ("[cohort.exclude]\np1 = ' '", "reason"),
        ("[analysis]\nseed = True", "line 7.*lower case"),
        ('[registration]\natlas = "C:\\Users\\me"', "single quotes"),
        ("[analysis]\nstrata = “centre”", "straight quotes"),
    ],
)
def test_refusals_name_the_file_cause_and_fix(load, text, message):
    with pytest.raises(dv.DosevoxError, match=rf"study\.toml.*{message}"):
        load(LEAST + text)


def test_missing_parts(load, tmp_path):
    with pytest.raises(dv.DosevoxError, match=r"(?s)\[cohort\] table is missing.*\[outcome\] is"):
        load("[cohort]\npatients = 'p'")
    with pytest.raises(dv.DosevoxError, match="dosevox init"):
        dv.load_study(tmp_path / "absent.toml")


def all_sections(base=Section):
    for section in base.__subclasses__():
        yield from (section, *all_sections(section))


def test_every_key_has_its_help_where_it_is_declared():
    for section in set(all_sections()) - {dv.Study}:
        if not section.__name__.endswith("Keys"):  # Their help is that of their options.
            body = ast.parse(inspect.getsource(section)).body[0].body
            for key, following in zip(body, [*body[1:], None], strict=True):
                if isinstance(key, ast.AnnAssign):
                    assert isinstance(following, ast.Expr), (section.__name__, key.target.id)
