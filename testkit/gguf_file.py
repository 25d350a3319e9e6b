"""SmolLM2 or Granite 4.0 350M from Hugging Face as a GGUF file. conda-forge's llama.cpp ships no converter.

python -m testkit.gguf_file NAME    prints the file's path
"""

import json
import sys
from pathlib import Path


def cached(name: str) -> Path:
    """The file, which is made once and kept in the virtual environment."""
    weights = Path(sys.prefix) / f"{name.replace('/', '--')}.gguf"
    if not weights.exists():
        convert(name, weights)
    return weights


def convert(name: str, out: Path) -> None:
    import gguf
    import numpy
    import safetensors
    from huggingface_hub import hf_hub_download

    def read(file):
        return Path(hf_hub_download(name, file)).read_bytes()

    config, tokenizer, chat = (json.loads(read(f"{file}.json")) for file in ("config", "tokenizer", "tokenizer_config"))
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    is_granite = config["model_type"].startswith("granite")
    architecture = gguf.MODEL_ARCH.GRANITE if is_granite else gguf.MODEL_ARCH.LLAMA
    writer = gguf.GGUFWriter(out.with_suffix(".draft"), gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    if is_granite:
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])

    vocabulary = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("dbrx" if is_granite else "smollm")
    writer.add_token_list(vocabulary)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if word in special else gguf.TokenType.NORMAL for word in vocabulary]
    )
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat.get("chat_template") or read("chat_template.jinja").decode())

    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    for key, tensor in safetensors.deserialize(read("model.safetensors")):
        assert tensor["dtype"] == "BF16"
        weights = (numpy.frombuffer(tensor["data"], "<u2").astype("<u4") << 16).view("<f4").reshape(tensor["shape"])
        if count := heads.get(key.split(".")[-2]):
            # Hugging Face keeps each head's rotary pairs in two halves, and llama.cpp side by side.
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        for part, values in unfused(key, weights).items():
            writer.add_tensor(
                names.get_name(part, try_suffixes=(".weight",)), gguf.quantize(values, kind), raw_dtype=kind
            )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    out.with_suffix(".draft").rename(out)


def unfused(key: str, weights) -> dict:
    """The tensor under Llama's names. Granite 4 keeps a layer's gate and up projections in one."""
    layer, found, name = key.partition("shared_mlp.")
    if not found:
        return {key: weights}
    if name.startswith("output_linear"):
        return {f"{layer}mlp.down_proj.weight": weights}
    half = len(weights) // 2
    return {f"{layer}mlp.gate_proj.weight": weights[:half], f"{layer}mlp.up_proj.weight": weights[half:]}


if __name__ == "__main__":
    print(cached(sys.argv[1]))
