"""A configuration of transformers accepts keys that change nothing here. This refuses them."""

import ast
import contextlib
import inspect
import re
from collections.abc import Iterable, Iterator
from typing import Any

from transformers import AutoConfig, PreTrainedConfig, masking_utils, modeling_rope_utils

from l2tlab.core.errors import UserError

# transformers adds such losses only where it computes the whole loss, which l2tlab does itself.
_OF_A_LOSS = re.compile(r"loss|output_router_logits")
_NO_LOSS = "since training adds no loss of a model's own, such as one that balances its experts"
_VALUES = (int, float, str, list, tuple, dict, PreTrainedConfig)
_READ_FOR_ALL = {"tie_word_embeddings", "is_decoder", "use_cache"}
_READ_FOR_ALL |= {"initializer_range", "initializer_factor", "init_std"}


def check_keys_act(arguments: dict[str, Any], model: Any) -> None:
    """A key acts if it changes something that the model's own code reads of its configuration."""
    stated = {key: value for key, value in arguments.items() if key != "model_type"}
    architecture, config = arguments["model_type"], model.config
    read = _READ_FOR_ALL | set(_names_read_by(model))

    def values_read(keys: Iterable[str]) -> dict[str, Any]:
        built = AutoConfig.for_model(architecture, **{key: stated[key] for key in keys})
        found = {name: getattr(built, name, None) for name in read if not name.startswith("__")}
        return {name: one for name, one in found.items() if isinstance(one, _VALUES)}

    with_all, usual = values_read(stated), AutoConfig.for_model(architecture)
    for key, value in stated.items():
        if _OF_A_LOSS.search(key):
            is_idle, why = bool(value), _NO_LOSS
        elif key == "sliding_window" and (layers := getattr(config, "layer_types", None)):
            is_idle = bool(value) and "sliding_attention" not in layers
            why = "since none of the model's `layer_types` is `sliding_attention`"
        elif key.endswith("_token_id") or key == "dtype":
            is_idle = value != config.to_dict().get(key)
            why = "since the tokenizer or `train.precision` decides it"
        else:
            why = f"since a '{architecture}' with these settings never reads it"
            is_idle = False
            with contextlib.suppress(Exception):  # the other keys may not fit together without it
                is_idle = values_read(stated.keys() - {key}) == with_all
            is_kept = key in read and getattr(config, key, None) == value
            is_idle &= not is_kept and value != getattr(usual, key, None)
        if is_idle:
            raise UserError(f"model.config.{key} has no effect, {why}. Remove the key.")


def _names_read_by(model: Any) -> Iterator[str]:
    """Yield the keys that a model's code may read, leaving out the classes that it does not use."""
    classes = {kind for module in model.modules() for kind in type(module).__mro__}
    own = {inspect.getmodule(k) for k in classes if k.__module__.startswith("transformers.models")}
    used = {kind.__name__ for kind in classes}
    own |= {modeling_rope_utils} if getattr(model.config, "rope_parameters", None) else set()
    for module in [*filter(None, own), masking_utils]:
        for part in ast.parse(inspect.getsource(module)).body:
            # Some encoder objectives train a head that classifies tokens.
            name = part.name if isinstance(part, ast.ClassDef) else ""
            if name and name not in used and not name.endswith("ForTokenClassification"):
                continue
            for node in ast.walk(part):
                match node:
                    case ast.Attribute(ast.Name(owner) | ast.Attribute(attr=owner), key):
                        if "config" in owner or owner == "cfg":
                            yield key
                    case ast.Constant(str(key)):  # as in `getattr(config, "head_dim")`
                        yield key
