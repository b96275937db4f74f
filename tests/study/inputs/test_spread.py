import os

from dosevox.study.execution import spread


def test_long_work_moves_to_processes_and_keeps_its_order(monkeypatch):
    patients = {f"p{n}": n for n in range(8)}

    def run():
        found = spread.for_each_patient(lambda n: (n, os.getpid()), patients, "", n_jobs=2)
        assert {patient: n for patient, (n, _) in found.items()} == patients
        return {pid for _, pid in found.values()}

    assert run() == {os.getpid()}
    monkeypatch.setattr(spread, "_WORTH_PROCESSES_S", -1)
    assert run() > {os.getpid()}
