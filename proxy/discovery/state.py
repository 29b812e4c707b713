"""What changes about a model while it is served."""

from dataclasses import dataclass, field

from proxy.discovery.image_costs import ImageCosts
from proxy.discovery.learning.learner import Interruptions, Learner
from proxy.discovery.limits import LearnedLimits, Limits
from proxy.discovery.model_info import ModelInfo
from proxy.settings.schema import SanitizerSettings


@dataclass
class ModelState:
    """A discovered model, and what its engine has shown since. All requests for the model share it."""

    model: ModelInfo  # It is replaced when the cost of images has been learned.
    interruptions: Interruptions = field(default_factory=Interruptions)
    learned: LearnedLimits = field(default_factory=LearnedLimits)
    image_costs: ImageCosts = field(default_factory=ImageCosts)
    warned_of_cost: bool = False
    counts_disagree: bool = False  # This was so on the last request whose coordinates depended on the prediction.

    def __post_init__(self) -> None:
        self.learner = Learner(self.model, self._adopt, self.interruptions)

    def _adopt(self, model: ModelInfo) -> None:
        """What was found wrong with the old geometry does not hold for the new one."""
        if model.geometry != self.model.geometry:
            self.image_costs, self.warned_of_cost, self.counts_disagree = ImageCosts(), False, False
        self.model = model

    def limits(self, settings: SanitizerSettings) -> Limits:
        return self.learned.in_force(self.model, settings, self.counts_disagree)
