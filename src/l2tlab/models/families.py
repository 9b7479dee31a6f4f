"""Lists the families of models, and builds or loads a model of any of them."""

from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoConfig, PreTrainedModel

from l2tlab.core.errors import UserError, unknown
from l2tlab.models.causal import Causal
from l2tlab.models.config_keys import check_keys_act
from l2tlab.models.encoder_decoder import EncoderDecoder
from l2tlab.models.family import Family, WritingFamily
from l2tlab.models.loading import load_config, quieten
from l2tlab.models.masked import Masked

FAMILIES: list[type[Family]] = [EncoderDecoder, Masked, Causal]  # the first that fits is taken


def family_of(config: Any) -> Family:
    return next(family(config) for family in FAMILIES if family.fits(config))


def saved_family(source: str | Path) -> Family:
    return family_of(load_config(source))


def writing_family(config: Any) -> WritingFamily:
    if not isinstance(family := family_of(config), WritingFamily):
        raise UserError(
            f"this '{config.model_type}' model is an encoder, and not a causal or encoder-decoder "
            "language model. It can be fine-tuned with `mode: discriminative`."
        )
    return family


def load_model(source: str | Path) -> PreTrainedModel:
    """Load a model that writes text, and refuse an encoder."""
    return writing_family(load_config(source)).load(source)


def load_scorer(source: str | Path, device: str = "auto") -> Any:
    family = saved_family(source)
    return family.scorer(family, source, device)


def family_to_build(arguments: dict[str, Any]) -> Family:
    """Give the family of the model that `new_model` would build from these arguments."""
    if (architecture := arguments["model_type"]) not in transformers.CONFIG_MAPPING:
        problem = unknown("architecture", architecture, transformers.CONFIG_MAPPING.keys())
        raise UserError(f"model.architecture: {problem}")
    decoder = {"is_decoder": True} if arguments.get("is_decoder") else {}
    return family_of(AutoConfig.for_model(architecture, **decoder))


def new_model(arguments: dict[str, Any], vocabulary: dict[str, Any], seed: int) -> PreTrainedModel:
    """Build a model on the CPU from the seed alone, so that all arms start from equal weights."""
    family, arguments = family_to_build(arguments), dict(arguments)
    architecture = arguments.pop("model_type")
    # A configuration accepts any key, so a misspelt one would silently leave the default.
    defaults = AutoConfig.for_model(architecture)
    keys = {*defaults.to_dict(), *defaults.attribute_map, "head_dim"}
    for key in arguments.keys() - keys:
        raise UserError(f"model.config: {unknown('key', key, keys)}")
    if arguments.setdefault("vocab_size", vocabulary["size"]) < vocabulary["size"]:
        raise UserError(f"model.config.vocab_size is below the tokenizer's {vocabulary['size']}")
    torch.manual_seed(seed)
    try:
        config = AutoConfig.for_model(architecture, **arguments | family.special_ids(vocabulary))
        return family_of(config).auto_class.from_config(config, dtype=torch.float32)
    except Exception as error:  # each architecture has its own way to refuse
        reason = str(error).strip()[:300]
        if "Padding_idx" in reason:
            reason = "it counts positions from the padding id, so it needs its own `tokenizer`"
        raise UserError(f"model: cannot build a '{architecture}': {reason}") from error


def check_buildable(arguments: dict[str, Any]) -> None:
    quieten()
    with torch.device("meta"):
        model = new_model(arguments, {"size": 257, "start_id": 0, "pad_id": 1}, seed=0)
    check_keys_act(arguments, model)
