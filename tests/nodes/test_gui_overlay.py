import numpy as np
import pytest

gui_overlay = pytest.importorskip("rover_dqn.nodes.gui_overlay")


def compute_signed_areas(quads):
    x, y = np.moveaxis(quads, 2, 0)
    return (x * np.roll(y, -1, axis=1) - y * np.roll(x, -1, axis=1)).sum(axis=1) / 2


@pytest.mark.parametrize("density", [0, 0.5, 1])
def test_cell_quads_face_up_and_cover_exactly_the_masked_cells(density):
    cell_mask = np.random.default_rng(0).random((7, 9)) < density
    quads, covered_mask = gui_overlay.build_cell_quads(cell_mask), np.zeros((7, 9), bool)
    for (left, bottom), _, (right, top), _ in quads:
        covered_mask[bottom:top, left:right] = True
    assert (covered_mask == cell_mask).all()
    assert compute_signed_areas(quads).sum() == cell_mask.sum()


def test_line_quads_face_up_and_have_the_length_of_their_segments():
    quads = gui_overlay.build_line_quads(np.array([(0, 0), (3, 4), (3, 4), (1, 4)]))
    assert compute_signed_areas(quads) / gui_overlay.LINE_WIDTH_METERS == pytest.approx([5, 0, 2])
    assert gui_overlay.build_line_quads(np.zeros((0, 2))).shape == (0, 4, 2)
