import pytest
import torch
from helpers import from_hub

from l2tlab.models.generation import TextGenerator

CPU = torch.device("cpu")


@pytest.mark.parametrize("name", ["google-t5/t5-small", "distilbert/distilgpt2"])
def test_a_batch_is_decoded_as_transformers_decodes_each_prompt(name):
    writer = TextGenerator(from_hub(name), CPU)
    writer.end = writer.encode(["Yes."])[0][-1]  # so that the answers end at different times
    texts = ["translate English to German: The old house is very small.", "It was a", "Hello, I"]
    prompts = [writer.prompt(ids) for ids in writer.encode([*texts, "Thank you very"])]
    ours = writer.write(prompts, 12)
    theirs = [
        writer.model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=12)[
            0
        ].tolist()
        for ids in (torch.tensor([prompt]) for prompt in prompts)
    ]
    given = [1 if writer.model.config.is_encoder_decoder else len(prompt) for prompt in prompts]
    assert ours == [ids[n:] for ids, n in zip(theirs, given, strict=True)]
    assert len(set(map(len, ours))) > 1
