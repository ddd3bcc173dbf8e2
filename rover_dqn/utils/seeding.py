"""Environment seeds. Training, validation and evaluation use disjoint ranges."""

from typing import Literal, get_args

import numpy as np

# The order selects each purpose's range, so changing it changes every seeded result.
Purpose = Literal["training", "validation", "evaluation"]


def derive_env_seed(purpose: Purpose, *entropy: int) -> int:
    """Hash `entropy` to a seed in the range of `purpose`."""
    # Seeds stay below 2**31 for the environments that require it. The upper half of each range is
    # left for the `seed + env_index` of a vector environment.
    offset = int(np.random.SeedSequence(entropy).generate_state(1)[0]) % 2**28
    return get_args(Purpose).index(purpose) * 2**29 + offset
