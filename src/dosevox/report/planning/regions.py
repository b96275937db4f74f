"""A model's regions on one patient: what each one means, and a picture to check them."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from dosevox.geometry.volume import Volume
from dosevox.io.summary import CREDIBLE_LEVEL, SOURCES, SOURCES_CREDIBLE, WHOLE_REGION
from dosevox.report.blocks import Panels
from dosevox.report.figures import ORANGE, SKY, plot
from dosevox.report.planning.slices import Outline, PatientScene, add_legend
from dosevox.report.study.pictures.layout import SliceRows
from dosevox.report.study.pictures.slices import PLANES
from dosevox.structures.names import is_body
from dosevox.structures.structure import Structure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TITLES = {SOURCES: "Sources, best estimate", SOURCES_CREDIBLE: "Credible set"}
_MEANINGS = {
    SOURCES: "Best estimate of the tissue in which dose acts on {}.",
    SOURCES_CREDIBLE: f"{CREDIBLE_LEVEL:.0%} credible set: holds the centre of each source of {{}} "
    "with that probability. It shows the doubt about the place, and is no organ at risk.",
    WHOLE_REGION: "The whole region that was searched for an effect of dose on {}.",
}
_SIGNIFICANT = (
    "Where dose was significantly associated with {}. It includes tissue whose dose only "
    "correlates with the cause, so sparing it need not lower the risk."
)


@dataclass(frozen=True, eq=False)
class PatientRegions:
    """All in the patient's own coordinates. A region holds its share of each voxel."""

    id: str
    ct: Volume | None
    regions: Mapping[str, Volume]
    organs: Mapping[str, Structure]

    @property
    def scene(self) -> PatientScene:
        return PatientScene.around(self.ct, next(iter(self.regions.values())), self._shown)

    @property
    def outlines(self) -> list[Outline]:
        return [
            Outline("The patient's own organs", self._shown, "white", 0.7),
            *(
                Outline(_TITLES[name], [share], SKY, style="dashed")
                if name == SOURCES_CREDIBLE
                else Outline(_TITLES.get(name, f"Region {name}"), [share], ORANGE)
                for name, share in self.regions.items()
            ),
        ]

    @property
    def _shown(self) -> list[Structure]:
        return [organ for name, organ in self.organs.items() if not is_body(name)]


def region_meaning(name: str, outcome: str) -> str:
    return _MEANINGS.get(name, _SIGNIFICANT).format(outcome or "the outcome")


def save_picture(patient: PatientRegions, path: Path, *, mark: str) -> None:
    """``mark`` goes into the file as the name of the software."""
    scene, layout = patient.scene, SliceRows([1, 1, 1], legend=True)

    def draw(figure: "Figure") -> None:
        for ax, plane in zip(layout.axes(figure), PLANES, strict=True):
            scene.draw(ax, plane, patient.outlines)
            ax.set_title(f"{patient.id}: " * (plane == "axial") + scene.title(plane))
        add_legend(figure, patient.outlines)

    figure = plot(Panels("regions", "", draw, layout.size_in))
    figure.savefig(path, dpi=130, metadata={"Software": mark}, pil_kwargs={"compress_level": 2})
