"""An engine's `/v1/models`, and what it says about a name."""

from dataclasses import dataclass, field

from proxy.core.conversation import Json
from proxy.engines import Dialect


@dataclass(frozen=True)
class Cards:
    """The models and adapters that an engine listed at one moment, with the adapters last."""

    listed: tuple[Json, ...] = ()
    dialect: Dialect = field(default_factory=Dialect)

    @property
    def marks_adapters(self) -> bool:
        """If the engine does not, every name after its first is an adapter of the first."""
        return self.dialect.capabilities.lists_adapters

    @property
    def load_on_demand(self) -> bool:
        return any(map(self.dialect.loads_on_demand, self.listed))

    def named(self, name: str | None) -> Json | None:
        """The card of that name. A request that names no model gets the engine's first."""
        return next((card for card in self.listed if name is None or self.dialect.answers_to(card, name)), None)

    def is_adapter(self, name: str) -> bool:
        card = self.named(name)
        if card is None:
            return False
        if self.marks_adapters:
            return card.get("parent") is not None
        return card is not self.listed[0]

    def base_of(self, name: str | None) -> Json | None:
        """The card of the model whose tokenizer and processor serve that name."""
        card = self.named(name)
        if card is None or not self.is_adapter(card["id"]):
            return card
        return self.named(card.get("parent")) or self.listed[0]

    @property
    def only_model(self) -> Json | None:
        """The first card, if all the others are more names or adapters of the same model."""
        if not self.marks_adapters:
            return self.named(None)
        roots = {str(card.get("root") or card["id"]) for card in self.listed if card.get("parent") is None}
        return self.named(None) if len(roots) <= 1 else None

    def identity(self, card: Json) -> str:
        """A key that is the same for all the names of one model."""
        return repr([card.get("root") or card.get("id"), card.get("owned_by"), self.dialect.revision(card)])
