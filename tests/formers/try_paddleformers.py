"""PaddleFormers as its users run it, on tiny models with random weights.

Its pins need an environment of their own, so this is a command of its own:

    pip install paddleformers==1.2.0 transformers==5.3.0 'pyarrow<22' pip pytest
    proa run -m pytest tests/formers/try_paddleformers.py
"""

import importlib

import numpy as np
import paddle
import pytest
from paddleformers.peft import LoRAConfig, LoRAModel
from paddleformers.trainer import Trainer, TrainingArguments
from paddleformers.transformers import AutoModelForCausalLM

SIZES = {"vocab_size": 96, "hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8}
SIZES |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 95, "initializer_range": 0.2}
# By folder: the names of the configuration and the model, and their settings.
FAMILIES = {
    "llama": ("Llama", "Llama", {}),
    "ernie4_5": ("Ernie4_5", "Ernie4_5", {}),
    "phi3": ("Phi3", "Phi3", {}),
    "gemma3_text": ("Gemma3Text", "Gemma3", {"sliding_window": 4}),
    "gpt_oss": ("GptOss", "GptOss", {"num_local_experts": 4, "num_experts_per_tok": 2}),
}
IDS = np.random.default_rng(0).integers(2, 95, (2, 9))


def tiny(family="llama", dtype="float32", **settings):
    config_name, model_name, own = FAMILIES[family]
    package = f"paddleformers.transformers.{family}"
    config = getattr(importlib.import_module(f"{package}.configuration"), f"{config_name}Config")
    model = getattr(importlib.import_module(f"{package}.modeling"), f"{model_name}ForCausalLM")
    paddle.seed(0)
    return model.from_config(config(**SIZES | own | settings), dtype=dtype)


def logits(model, ids=IDS):
    return model(paddle.to_tensor(ids), return_dict=True).logits.astype("float32").numpy()


def generated(model, **options):
    return model.generate(paddle.to_tensor(IDS), max_new_tokens=6, **options)[0].numpy()


def loss_and_gradients(model):
    ids = paddle.to_tensor(IDS)
    loss = model(ids[:, :-1], labels=ids[:, 1:], use_cache=False, return_dict=True).loss
    loss.backward()
    found = [p.grad.astype("float32").flatten() for p in model.parameters() if p.grad is not None]
    return paddle.concat([loss.astype("float32").flatten(), *found]).numpy()


# The two others do not agree with themselves on Paddle either, or past their sliding window.
@pytest.mark.parametrize("family", ["llama", "ernie4_5", "phi3"])
def test_decoding_with_a_cache_agrees_with_one_pass(family):
    model = tiny(family).eval()
    tokens = generated(model, decode_strategy="greedy_search")
    assert (logits(model, np.hstack([IDS, tokens]))[:, 8:-1].argmax(-1) == tokens).all()


@pytest.mark.parametrize("family", FAMILIES)
def test_recomputation_changes_no_gradient(family):
    whole = {"recompute_granularity": "full", "recompute_method": "uniform"}
    again = loss_and_gradients(tiny(family, **whole, recompute_num_layers=1))
    np.testing.assert_allclose(again, loss_and_gradients(tiny(family)), atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
def test_bfloat16_is_near_float32(family):
    narrow, wide = tiny(family, "bfloat16"), tiny(family)
    for ours, theirs in zip(narrow.parameters(), wide.parameters(), strict=True):
        theirs.set_value(ours.astype("float32"))
    assert loss_and_gradients(narrow)[0] == pytest.approx(loss_and_gradients(wide)[0], rel=0.02)
    assert generated(narrow.eval(), decode_strategy="greedy_search").shape == (2, 6)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_saved_model_loads(family, tmp_path):
    model = tiny(family).eval()
    model.save_pretrained(str(tmp_path))
    loaded = AutoModelForCausalLM.from_pretrained(str(tmp_path), dtype="float32").eval()
    np.testing.assert_allclose(logits(loaded), logits(model), atol=1e-5)


@pytest.mark.parametrize("kind", ["sdpa", "flashmask"])
def test_each_kind_of_attention_agrees(kind):
    got = loss_and_gradients(tiny(_attn_implementation=kind))
    want = loss_and_gradients(tiny(_attn_implementation="eager"))
    np.testing.assert_allclose(got, want, atol=1e-4)


def test_sampling_and_beam_search():
    model = tiny().eval()
    greedy = generated(model, decode_strategy="greedy_search")
    assert (generated(model, decode_strategy="sampling", top_k=1) == greedy).all()
    options = {"top_p": 0.9, "temperature": 1.5, "repetition_penalty": 1.1}
    assert (generated(model, decode_strategy="sampling", **options) != greedy).any()

    def likelihood(tokens):
        scores = paddle.to_tensor(logits(model, np.hstack([IDS, tokens]))[:, 8:-1])
        chances = paddle.nn.functional.log_softmax(scores).numpy()
        return np.take_along_axis(chances, tokens[..., None], -1).sum()

    beams = generated(model, decode_strategy="beam_search", num_beams=8)
    assert likelihood(beams) > likelihood(greedy)


@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_trainer_learns_saves_and_resumes(lora, dtype, tmp_path):
    def trained(**options):
        model = tiny(dtype=dtype)
        if lora:
            model = LoRAModel(model, LoRAConfig(r=4, target_modules=[".*proj"], dtype=dtype))
            model.mark_only_lora_as_trainable()
        settings = {"max_steps": 8, "save_steps": 4, "logging_steps": 1, "learning_rate": 1e-2}
        settings |= {"bf16": dtype == "bfloat16", "fp16_opt_level": "O2", "device": "cpu"}
        settings |= {"amp_master_grad": dtype == "bfloat16", "gradient_accumulation_steps": 2}
        # The default format cannot be resumed without fleet.init(), on Paddle either.
        settings |= {f"{way}_checkpoint_format": "unified_checkpoint" for way in ("save", "load")}
        arguments = TrainingArguments(
            str(tmp_path), do_train=True, per_device_train_batch_size=2, report_to=[], **settings
        )
        data = [{"input_ids": row[:-1], "labels": row[1:]} for row in IDS] * 8
        trainer = Trainer(model, args=arguments, train_dataset=data)
        trainer.train(**options)
        return loss_and_gradients(model)[0]

    last = trained()
    assert last < 0.9 * loss_and_gradients(tiny())[0]
    resumed = trained(resume_from_checkpoint=str(tmp_path / "checkpoint-4"))
    assert resumed == pytest.approx(last, rel=1e-3)
