"""vLLM 0.5.4 rejects any field that it does not know."""

from collections.abc import Collection

from proxy.core.conversation import Json
from proxy.core.fixes import Fix, FixCode

_KNOWN = frozenset(
    """
    add_generation_prompt add_special_tokens best_of chat_template chat_template_kwargs documents early_stopping echo
    frequency_penalty guided_choice guided_decoding_backend guided_grammar guided_json guided_regex
    guided_whitespace_pattern ignore_eos include_stop_str_in_output length_penalty logit_bias logprobs max_tokens
    messages min_p min_tokens model n presence_penalty repetition_penalty response_format seed skip_special_tokens
    spaces_between_special_tokens stop stop_token_ids stream stream_options temperature tool_choice tools top_k
    top_logprobs top_p truncate_prompt_tokens use_beam_search user
    """.split()  # noqa: SIM905
)


def accepted(body: Json, fixes: list[Fix]) -> Json:
    def only(value: Json, keys: Collection[str], path: str) -> Json:
        fixes.extend(
            Fix(FixCode.FIELD_DROPPED, path + key, "unknown to vLLM 0.5.4") for key in value if key not in keys
        )
        return {key: item for key, item in value.items() if key in keys}

    # "auto" lets the model answer in text, which is all that this version can do.
    body = only(body, _KNOWN - {"tool_choice"} if body.get("tool_choice") == "auto" else _KNOWN, "")
    if body.get("stream_options"):
        body["stream_options"] = only(
            body["stream_options"], ("include_usage", "continuous_usage_stats"), "stream_options."
        )
    if body.get("tools"):
        keys = ("name", "description", "parameters")
        body["tools"] = [
            tool | {"function": only(tool["function"], keys, f"tools[{i}].function.")}
            if isinstance(tool.get("function"), dict)
            else tool
            for i, tool in enumerate(body["tools"])
        ]
    match body.get("response_format"):
        case {"type": "json_schema", "json_schema": {"schema": schema}}:
            del body["response_format"]
            body["guided_json"] = schema
            fixes.append(Fix(FixCode.FIELD_RENAMED, "response_format", "this release takes a schema as guided_json"))
    return body
