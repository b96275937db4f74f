"""Bring a PET into the frame of the CT and its contours."""

import numpy as np

from dosevox.geometry.grid import Grid
from dosevox.geometry.volume import Volume


def align_pet(suv: Volume, ct: Volume, *, pet_ct: Volume | None = None) -> Volume:
    """Align a PET to a CT rigidly. Only its grid moves, so no SUV is interpolated.

    Parameters
    ----------
    suv, ct
        The PET, and the CT on which the contours lie.
    pet_ct
        The CT that was scanned with the PET. It shows more anatomy, and is matched in its place.

    Returns
    -------
    Volume
        The same SUV on a grid in the CT's coordinates.

    Examples
    --------
    >>> suv = dv.align_pet(dv.read_suv("patients/017"), dv.read_ct("patients/017"))
    """
    from dosevox.registration.rigid import align_rigid

    to_pet = align_rigid(ct, suv if pet_ct is None else pet_ct).matrix
    return Volume(suv.array, Grid(suv.grid.shape, np.linalg.inv(to_pet) @ suv.grid.affine))
