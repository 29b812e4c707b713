"""What changes about a model while it is served."""

from proxy.discovery.image_costs import ImageCosts, Interruptions
from proxy.discovery.limits import LearnedLimits, Limits
from proxy.discovery.model_info import ModelInfo
from proxy.settings.schema import SanitizerSettings


class ModelState:
    """A discovered model, and what its engine has shown since. All requests for the model share it."""

    def __init__(self, model: ModelInfo, interruptions: Interruptions | None = None) -> None:
        self.costs = ImageCosts(model, interruptions or Interruptions())
        self.learned = LearnedLimits()

    @property
    def model(self) -> ModelInfo:
        return self.costs.model

    def limits(self, settings: SanitizerSettings) -> Limits:
        return self.learned.in_force(self.model, settings)
