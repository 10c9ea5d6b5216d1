"""Other trainers' checkpoint layouts in miniature, with what must stay and what should go.

The expectations are model-labelled. A case named report_PROJECT_NUMBER follows that project's public bug report.
"""

# Importing a file registers its cases.
from tests.checkpoints.layouts import (  # noqa: F401
    declared,
    detection,
    finetuning,
    invented,
    jax_and_tensorflow,
    loops,
    on_lightning,
    paced,
    pretraining,
    reinforcement,
    speech,
    vision,
)
from tests.checkpoints.layouts.building import CASES

__all__ = ["CASES"]
