"""What changes about a model while it is served."""

from dataclasses import dataclass, field

from proxy.discovery.image_costs import ImageCosts
from proxy.discovery.limits import LearnedLimits, Limits
from proxy.discovery.model_info import ModelInfo
from proxy.settings.schema import SanitizerSettings


@dataclass
class ModelState:
    """A discovered model, and what its engine has shown since. All requests for the model share it."""

    model: ModelInfo
    learned: LearnedLimits = field(default_factory=LearnedLimits)
    image_costs: ImageCosts = field(default_factory=ImageCosts)
    warned_of_cost: bool = False
    counts_disagree: bool = False  # This was so on the last request whose coordinates depended on the prediction.

    def limits(self, settings: SanitizerSettings) -> Limits:
        return self.learned.in_force(self.model, settings, self.counts_disagree)
