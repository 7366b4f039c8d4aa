import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb


class Drawn:
    """A rendered figure. Making one fails if a caption is cut off or runs into another."""

    def __init__(self, figure):
        self.figure, self.axes = figure, figure.axes[-1]
        FigureCanvasAgg(figure).draw()
        self.title, self.note = (
            " ".join(text.split()) for text in (figure.get_suptitle(), figure.get_supxlabel())
        )
        legends = [axes.get_legend() for axes in figure.axes if axes.get_legend()]
        self.key = {
            text.get_text(): handle
            for legend in legends
            for text, handle in zip(legend.get_texts(), legend.legend_handles, strict=True)
        }
        captions = [*figure.texts, *legends, *(axes.xaxis.label for axes in figure.axes if axes.get_xlabel())]
        boxes = [caption.get_window_extent() for caption in captions]
        assert not any(box.overlaps(other) for i, box in enumerate(boxes) for other in boxes[:i])
        everything = figure.get_tightbbox()
        assert (everything.min >= 0).all() and (everything.max <= figure.get_size_inches()).all()

    def cells(self, entry):
        """Which cells have the colour that the key gives that name."""
        colour = to_rgb(self.key[entry].get_facecolor())
        return np.isclose(np.asarray(self.axes.images[0].get_array()), colour).all(axis=-1)

    @property
    def labels(self):
        """The text in each cell, by row and column."""
        return {text.get_position()[::-1]: text.get_text() for text in self.axes.texts}

    def rows(self, panel=-1):
        return [label.get_text().rstrip() for label in self.figure.axes[panel].get_yticklabels()]


@pytest.fixture
def drawn():
    return Drawn


@pytest.fixture
def trace_c(gpu):
    """Traces the body of a CUDA C kernel, in which `t` is the thread and `a` and `out` hold 2,048 floats."""
    import cupy

    import labkit

    def trace(body, grid=1, block=32, a="a", name="k"):
        code = (
            f'extern "C" __global__ void {name}(float* {a}, float* out) {{\nint t = threadIdx.x;\n{body}\n}}'
        )
        arrays = np.arange(2048, dtype=np.float32), np.zeros(2048, np.float32)
        return labkit.trace(cupy.RawKernel(code, name), grid, block, *arrays)

    return trace
