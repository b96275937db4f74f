import pytest

from dosevox.registration.options import RegistrationOptions
from dosevox.registration.pairwise import register_patient
from dosevox.registration.prepare.template import prepare_template
from tests.registration.phantoms import ORGANS, pelvis, warp_of


@pytest.fixture(scope="session")
def standard():
    return pelvis()


@pytest.fixture(scope="session")
def truth():
    return warp_of(1)


@pytest.fixture(scope="session")
def patient(truth):
    return pelvis(truth, name="p1")


@pytest.fixture(scope="session")
def template(standard):
    return prepare_template(standard, RegistrationOptions(ORGANS, spacing_mm=3.0))


@pytest.fixture(scope="session")
def deformation(template, patient):
    return register_patient(template, patient)


@pytest.fixture(scope="session")
def cohort():
    return [pelvis(warp_of(seed), name=f"p{seed}") for seed in range(2, 8)]
