"""Causal `transformers` models: built, loaded and checked."""

from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedModel

from l2tlab.errors import UserError, unknown


def quieten() -> None:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()


def new_model(arguments: dict[str, Any], vocabulary: dict[str, Any], seed: int) -> PreTrainedModel:
    """Built on the CPU from the seed alone, so that every arm starts from the same weights."""
    arguments = dict(arguments)
    architecture = arguments.pop("model_type")
    if architecture not in transformers.CONFIG_MAPPING:
        problem = unknown("architecture", architecture, transformers.CONFIG_MAPPING.keys())
        raise UserError(f"model.architecture: {problem}")
    # A configuration accepts any key, so a misspelt one would silently leave the default.
    defaults = AutoConfig.for_model(architecture)
    keys = {*defaults.to_dict(), *defaults.attribute_map, "head_dim"}
    for key in arguments.keys() - keys:
        raise UserError(f"model.config: {unknown('key', key, keys)}")
    if arguments.setdefault("vocab_size", vocabulary["size"]) < vocabulary["size"]:
        raise UserError(f"model.config.vocab_size is below the tokenizer's {vocabulary['size']}")
    start = vocabulary["start_id"]
    # No padding id: its embedding would be frozen, and it is also the start token.
    arguments |= {"bos_token_id": start, "eos_token_id": start, "pad_token_id": None}
    torch.manual_seed(seed)
    try:
        config = AutoConfig.for_model(architecture, **arguments)
        return AutoModelForCausalLM.from_config(config, dtype=torch.float32)
    except Exception as error:  # each architecture has its own way to refuse
        reason = str(error).strip()[:300]
        raise UserError(f"model: cannot build a causal '{architecture}': {reason}") from error


def check_buildable(arguments: dict[str, Any]) -> None:
    quieten()
    with torch.device("meta"):
        new_model(arguments, {"size": 257, "start_id": 0}, seed=0)


def load_model(source: str | Path, dtype: torch.dtype = torch.float32) -> PreTrainedModel:
    try:
        model, loading = AutoModelForCausalLM.from_pretrained(
            source, dtype=dtype, output_loading_info=True
        )
    except (OSError, ValueError) as error:
        reason = str(error).strip().splitlines()[0]
        raise UserError(f"cannot load '{source}' as a causal language model: {reason}") from None
    if loading["missing_keys"]:
        raise UserError(
            f"'{source}' is no whole causal language model: it lacks "
            f"{sorted(loading['missing_keys'])[0]}, which would be random"
        )
    return model


def context_length(model: PreTrainedModel) -> int:
    return getattr(model.config, "max_position_embeddings", None) or 10**9


@torch.no_grad()
def check_attention(model: PreTrainedModel, within: bool = False) -> None:
    """Try the model: some architectures see ahead, or across examples, without a word."""
    model.eval()
    ids = torch.arange(1, 9, device=model.device)[None]
    positions = {"position_ids": ids.sub(1).remainder(4)} if within else {}

    def leaks(changed: slice, watched: slice) -> bool:
        other = ids.clone()
        other[:, changed] += 8
        one, two = (model(x, use_cache=False, **positions).logits[0, watched] for x in (ids, other))
        return bool((one - two).abs().max() > 1e-4 * one.abs().max())

    name = model.config.model_type
    if leaks(changed=slice(6, 8), watched=slice(0, 6)):
        raise UserError(f"this '{name}' model sees later tokens, so it is not a causal model")
    if within and leaks(changed=slice(0, 4), watched=slice(4, 8)):
        raise UserError(f"'{name}' cannot keep attention within examples. Set `attention: across`.")
