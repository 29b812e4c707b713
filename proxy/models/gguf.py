"""What the metadata of a GGUF file tells about a model's family and vocabulary."""

from pydantic_core import to_json
from tokenizers import AddedToken, Regex, Tokenizer, models, pre_tokenizers

from proxy.core.conversation import Json
from proxy.models.files import ModelFiles
from proxy.models.tokenizer import LocalTokenizer, shared

_CONTROL, _USER_DEFINED = 3, 4  # These types of token are matched whole, before the text is split.
_OF_SEVERAL_FAMILIES = ("qwen2vl",)  # Qwen2.5-VL has this architecture too, and other coordinates than Qwen2-VL.
_QWEN_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def files_of(metadata: Json) -> ModelFiles:
    """Returns the special tokens, as a `tokenizer_config.json` would list them."""
    tokens = metadata.get("tokenizer.ggml.tokens") or []
    config: Json = {"added_tokens_decoder": _added_tokens(metadata)}
    for name in ("bos_token", "eos_token"):
        number = metadata.get(f"tokenizer.ggml.{name}_id")
        if isinstance(number, int) and number in range(len(tokens)):
            config[name] = tokens[number]
    return ModelFiles(documents={"tokenizer_config.json": config})


def family_names(metadata: Json, projector: Json) -> tuple[str, ...]:
    """The names that may tell a model's family: its architecture, and else the type of its vision projector."""
    architecture = metadata.get("general.architecture")
    kind = projector.get("clip.projector_type") or projector.get("clip.vision.projector_type")
    names = (kind,) if architecture in _OF_SEVERAL_FAMILIES else (architecture, kind)
    return tuple(filter(None, names))


def tokenizer_of(metadata: Json) -> LocalTokenizer | None:
    """Returns None for other than byte-level BPE, and where it is unknown how the text is split into words."""
    match metadata.get("tokenizer.ggml.model"), metadata.get("tokenizer.ggml.pre"):
        case "gpt2", "smollm":
            steps = [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
        case "gpt2", "qwen2":
            words = pre_tokenizers.Split(Regex(_QWEN_WORDS), "isolated")
            steps = [words, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)]
        case _:
            return None
    vocabulary = {token: number for number, token in enumerate(metadata.get("tokenizer.ggml.tokens") or ())}
    pairs = (merge.partition(" ")[::2] for merge in metadata.get("tokenizer.ggml.merges") or ())
    merges = [pair for pair in pairs if all(token in vocabulary for token in (*pair, "".join(pair)))]
    if not merges:
        return None

    def build() -> LocalTokenizer:
        tokenizer = Tokenizer(models.BPE(vocabulary, merges))
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
        added = _added_tokens(metadata).values()
        tokenizer.add_tokens([AddedToken(each["content"], special=each["special"], normalized=False) for each in added])
        return LocalTokenizer(tokenizer)

    content = to_json({key: value for key, value in metadata.items() if key.startswith("tokenizer.")})
    return shared("gguf", content, build)


def _added_tokens(metadata: Json) -> dict[str, Json]:
    tokens, types = (metadata.get(f"tokenizer.ggml.{key}") or () for key in ("tokens", "token_type"))
    return {
        str(number): {"content": token, "special": kind == _CONTROL}
        for number, (token, kind) in enumerate(zip(tokens, types, strict=False))
        if kind in (_CONTROL, _USER_DEFINED)
    }
