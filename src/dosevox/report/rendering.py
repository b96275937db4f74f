"""A figure's SVG and PNG files from one pass over its artists, which is most of their cost."""

import base64
import functools
import io
import struct
from typing import Any

import numpy as np
from isal import isal_zlib
from matplotlib.backend_bases import GraphicsContextBase, RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.textpath import text_to_path
from matplotlib.transforms import Affine2D, Bbox, TransformedPath
from PIL import Image

from dosevox.core.arrays import Array

POINTS_PER_INCH = 72
# An opaque image of more pixels is a slice. As PNG it would be ten times as large and as slow.
_PHOTO_PIXELS = 50_000
_PAD_POINTS, _LEAST_POINTS = 4, 40


def figure_files(figure: Figure, dpi: int) -> dict[str, bytes]:
    """The files of a figure whose own unit is the point, by suffix. They hold no date."""
    svg, (width, height) = io.StringIO(), figure.get_size_inches()
    both = _Both(width, height, svg, dpi)
    _lay_out(figure, both)
    figure.draw(MixedModeRenderer(figure, width, height, dpi, both))  # type: ignore[arg-type]
    both.finalize()
    return {"png": _png(np.asarray(both.agg.buffer_rgba()), dpi), "svg": svg.getvalue().encode()}


def _lay_out(figure: Figure, renderer: RendererBase) -> None:
    """A lone axis is measured once, where the layout engine would measure it twice."""
    engine = figure.get_layout_engine()
    if not isinstance(engine, ConstrainedLayoutEngine):
        return
    ax, *others = figure.axes
    if others or figure.legends or figure.texts or ax.get_aspect() != "auto":
        engine.execute(figure)
    else:
        tight: Any = ax.get_tightbbox(renderer, for_layout_only=True)
        margins = tight.get_points() - ax.bbox.get_points()
        room = figure.bbox.padded(-_PAD_POINTS).get_points() - margins
        room[0] = np.minimum(room[0], room[1] - _LEAST_POINTS)
        ax.set_position(Bbox(room / figure.bbox.size))
    figure.set_layout_engine("none")


class _Both(RendererSVG):
    """Writes each stroke as SVG, and paints it in pixels too."""

    # The plain way, which passes each path to draw_path.
    draw_path_collection = RendererBase.draw_path_collection

    def __init__(self, width_in: float, height_in: float, svg: io.StringIO, dpi: int) -> None:
        size = (POINTS_PER_INCH * width_in, POINTS_PER_INCH * height_in)
        super().__init__(*size, svg, image_dpi=dpi, metadata={"Date": None})
        self.agg: Any = RendererAgg(int(width_in * dpi), int(height_in * dpi), dpi)
        np.asarray(self.agg.buffer_rgba()).fill(255)
        self._zoom = dpi / POINTS_PER_INCH

    def draw_path(self, gc: Any, path: Any, transform: Any, rgbFace: Any = None) -> None:
        super().draw_path(gc, path, transform, rgbFace)
        self.agg.draw_path(self._zoomed(gc), path, self._in_pixels(transform), rgbFace)

    def draw_markers(
        self, gc: Any, marker: Any, sizing: Any, path: Any, transform: Any, face: Any = None
    ) -> None:
        super().draw_markers(gc, marker, sizing, path, transform, face)
        sizing, transform = self._in_pixels(sizing), self._in_pixels(transform)
        self.agg.draw_markers(self._zoomed(gc), marker, sizing, path, transform, face)

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> Any:
        """Matplotlib remembers sizes for one figure, and most labels recur in the next."""
        return _text_size(s, prop.copy(), ismath)

    def draw_text(self, gc: Any, x: float, y: float, *text: Any, **keywords: Any) -> None:
        super().draw_text(gc, x, y, *text, **keywords)
        self.agg.draw_text(self._zoomed(gc), x * self._zoom, y * self._zoom, *text, **keywords)

    def draw_image(self, gc: Any, x: float, y: float, im: Any, transform: Any = None) -> None:
        if transform is None:  # Matplotlib has resampled it to our pixels.
            super().draw_image(gc, x, y, im)
            self.agg.draw_image(self._zoomed(gc), round(x * self._zoom), round(y * self._zoom), im)
            return
        corners = transform.transform([(0, 0), (1, 1)]) + np.array([x, y])
        across, up = np.where(corners[1] > corners[0], 1, -1)
        box, upright = Bbox(np.sort(corners, axis=0)), Image.fromarray(im)
        if across < 0:
            upright = upright.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        if up > 0:
            upright = upright.transpose(Image.Transpose.FLIP_TOP_BOTTOM)
        resampling = Image.Resampling.NEAREST
        if upright.width * upright.height > _PHOTO_PIXELS and im[..., 3].all():
            upright, resampling = upright.convert("RGB"), Image.Resampling.BOX
            self._write_photo(upright, box)
        else:
            super().draw_image(gc, x, y, im, transform)
        left, bottom, right, top = np.rint(np.multiply(box.extents, self._zoom)).astype(int)
        sized = upright.resize((max(right - left, 1), max(top - bottom, 1)), resampling)
        rising = sized.transpose(Image.Transpose.FLIP_TOP_BOTTOM).convert("RGBA")
        self.agg.draw_image(self._zoomed(gc), left, bottom, np.array(rising))

    def _write_photo(self, image: Image.Image, box: Bbox) -> None:
        image.save(jpeg := io.BytesIO(), "jpeg", quality=90, subsampling=0)
        place = {"x": box.x0, "y": self.height - box.y1, "width": box.width, "height": box.height}
        attributes = {name: f"{points:.2f}" for name, points in place.items()}
        source = f"data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}"
        attributes |= {"preserveAspectRatio": "none", "xlink:href": source}
        self.writer.element("image", attrib=attributes)

    def _in_pixels(self, transform: Any) -> Affine2D:
        return Affine2D(transform.get_matrix() * [[self._zoom], [self._zoom], [1]])

    def _zoomed(self, gc: Any) -> GraphicsContextBase:
        """Widths and dashes count points in any renderer, so only the clipping changes."""
        box = gc.get_clip_rectangle()
        path, transform = gc.get_clip_path()
        if box is None and path is None:
            return gc
        zoomed = GraphicsContextBase()
        zoomed.copy_properties(gc)
        if box is not None:
            zoomed.set_clip_rectangle(Bbox(box.get_points() * self._zoom))
        if path is not None:
            zoomed.set_clip_path(TransformedPath(path, self._in_pixels(transform)))
        return zoomed


@functools.lru_cache(maxsize=2048)
def _text_size(text: str, font: Any, is_math: Any) -> Any:
    return text_to_path.get_text_width_height_descent(text, font, is_math)


def _png(rgba: Array, dpi: int) -> bytes:
    """Each row as its difference from the one above. Pillow takes several times as long."""
    height, width, _ = rgba.shape
    pixels, rows = rgba.reshape(height, -1), np.full((height, 1 + 4 * width), 2, np.uint8)
    rows[0, 1:] = pixels[0]
    np.subtract(pixels[1:], pixels[:-1], out=rows[1:, 1:])
    per_metre = round(dpi / 0.0254)
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 6, 0, 0, 0),
        b"pHYs" + struct.pack(">IIB", per_metre, per_metre, 1),
        b"IDAT" + isal_zlib.compress(rows.data, 2),
        b"IEND",
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", isal_zlib.crc32(chunk))
        for chunk in chunks
    )
