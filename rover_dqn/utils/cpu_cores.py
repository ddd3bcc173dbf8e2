"""The division of this process's cores between simulation and learning."""

import os

CORE_COUNT = len(os.sched_getaffinity(0))
# Half of the cores simulate and the rest learn. More busy threads than cores slow both.
SIMULATOR_CORE_COUNT = min(max(CORE_COUNT // 2, 1), 32)
LEARNER_CORE_COUNT = min(max(CORE_COUNT - SIMULATOR_CORE_COUNT, 1), 8)
