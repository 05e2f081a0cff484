"""Pretrained models from Hugging Face against PyTorch. `make test-models` runs this, and prints
how closely each narrow format follows float32."""

from importlib.resources import files

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image

from alluvion.frontend import from_pytorch
from alluvion.ir.types import BFloat, bfloat16, float32
from benchmarks.harness import format_table

PHOTOGRAPHS = (
    "astronaut.png brick.png camera.png chelsea.png clock_motion.png coffee.png coins.png "
    "grass.png gravel.png hubble_deep_field.jpg moon.png motorcycle_left.png rocket.jpg retina.jpg"
).split()
TEXT = (
    "A river slows where it meets the sea, and drops the sand and clay that it carried from the "
    "mountains. Over many years the new land rises above the water, grass takes root in it, and "
    "people come to farm the rich soil. The river then has to find another way to the coast, so it "
    "splits into many small channels, which together form a delta."
)

E4M3 = BFloat(4, 3, specials="fn", saturate=True)
# Trained weights are small, so theirs has its range moved down, to a largest value of 14.
SMALL_E4M3 = BFloat(4, 3, specials="fn", saturate=True, bias=12)
WIDE_SUMS = {"accumulators": float32}
# Each with the least cosine between its results and float32's that passes.
FORMATS = {
    "bfloat16, float32 sums": ({"default": bfloat16, **WIDE_SUMS}, 0.999),
    "bfloat16 throughout": ({"default": bfloat16}, 0.95),
    "E4M3 weights only": ({"weights": SMALL_E4M3}, 0.95),
    "E4M3, float32 sums": ({"default": E4M3, "weights": SMALL_E4M3, **WIDE_SUMS}, 0.9),
    "E4M3 throughout": ({"default": E4M3, "weights": SMALL_E4M3}, -1),
}


@pytest.fixture(autouse=True)
def inference():
    with torch.no_grad():
        yield


def compare(title, model, inputs, scores=lambda results: results):
    """`scores` turns the model's results into one row of class scores for each choice it makes."""
    expected = torch.cat([model(x) for x in inputs])
    wanted, rows = scores(expected).flatten(0, -2), []
    for name, (op_dtypes, least) in {"float32": ({}, 0.999999), **FORMATS}.items():
        network = from_pytorch(model, inputs[:1], op_dtypes=op_dtypes)
        results = torch.tensor(np.concatenate([network(x) for x in inputs]).astype(np.float32))
        if not op_dtypes:
            torch.testing.assert_close(results, expected, rtol=1e-4, atol=1e-4)
        centred = [each - each.mean(-1, keepdim=True) for each in (results, expected)]
        cosine = torch.cosine_similarity(*centred, dim=-1).mean().item()
        ranked = scores(results).flatten(0, -2).topk(5).indices == wanted.argmax(1, keepdim=True)
        counts = [f"{found.sum()} of {len(found)}" for found in (ranked[:, 0], ranked.any(1))]
        rows.append([name, f"{(results - expected).abs().max():.2g}", f"{cosine:.4f}", *counts])
        assert cosine >= least, rows
    header = [title, "Largest error", "Correlation", "Same first choice", "In the first five"]
    print(f"\n{format_table(header, rows)}\nThe largest result is {expected.abs().max():.3g}.")


def test_resnet18():
    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    pictures = [Image.open(files("skimage.data") / name).convert("RGB") for name in PHOTOGRAPHS]
    images = [prepare(picture)[None] for picture in pictures]
    # In ImageNet, 281 to 285 are the domestic cats.
    assert 281 <= model(images[PHOTOGRAPHS.index("chelsea.png")]).argmax() <= 285
    compare("ResNet-18", model, images)


def test_a_block_of_distilgpt2():
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name).eval()
    tokens = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids
    first, *later = model.transformer.h

    def next_token_scores(hidden):
        for block in later:
            hidden = block(hidden)
        return model.lm_head(model.transformer.ln_f(hidden))

    whole = model(tokens, output_hidden_states=True)
    embedded = whole.hidden_states[0]
    torch.testing.assert_close(next_token_scores(first(embedded)), whole.logits)
    compare("distilgpt2, block 0", first, [embedded], next_token_scores)


def test_all_of_distilgpt2():
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, use_cache=False).eval()
    tokens = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids
    logits = torch.from_numpy(from_pytorch(model, [tokens])(tokens))
    torch.testing.assert_close(logits, model(tokens).logits, rtol=1e-4, atol=1e-4)
