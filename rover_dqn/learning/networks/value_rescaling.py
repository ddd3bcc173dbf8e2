"""R2D2's invertible value rescaling. Recurrent networks output rescaled values."""

from torch import Tensor

RESCALING_EPSILON = 0.001


def rescale_values(values: Tensor) -> Tensor:
    """Return sign(x) * (sqrt(|x| + 1) - 1) + RESCALING_EPSILON * x."""
    return values / ((values.abs() + 1).sqrt() + 1) + RESCALING_EPSILON * values


def invert_rescaling(values: Tensor) -> Tensor:
    """Invert `rescale_values`, in a form that avoids catastrophic cancellation."""
    magnitudes, linear_term = values.abs(), 1 + 2 * RESCALING_EPSILON
    discriminant = linear_term**2 + 4 * RESCALING_EPSILON * magnitudes
    root = 2 * values / (linear_term + discriminant.sqrt())
    return root * (root.abs() + 2)
