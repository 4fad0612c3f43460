"""Pretrained encoders, from the optional `transformers` package."""

from pathlib import Path
from typing import Any

import transformers
from tokenizers import Tokenizer

from turnwatch_core.errors import InputError
from turnwatch_inference.router.reader import Reader, ReaderConfig

MAX_TOKENS = 512
# Attention dropout rules out the fused attention kernel, which trains three times as fast.
_ATTENTION_DROPOUTS = ("attention_probs_dropout_prob", "attention_dropout")


def load_pretrained(name: str) -> tuple[Any, Reader]:
    """`name` is a Hugging Face name or a directory. No code or pickle in it is run."""
    if name.startswith((".", "/")) and not Path(name).is_dir():
        raise InputError(f"cannot load the encoder {name}: there is no such directory")
    try:
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        if None in (tokenizer.cls_token_id, tokenizer.sep_token_id) or config.is_encoder_decoder:
            raise ValueError("it must be a BERT-like encoder, with [CLS] and [SEP] tokens")
        config.update({key: 0.0 for key in _ATTENTION_DROPOUTS if hasattr(config, key)})
        encoder = transformers.AutoModel.from_pretrained(
            name, config=config, use_safetensors=True, trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load the encoder {name}: {error}") from None
    positions = config.max_position_embeddings - 2  # the RoBERTa family reserves two
    reader_config = ReaderConfig(
        cls=tokenizer.cls_token_id,
        sep=tokenizer.sep_token_id,
        max_tokens=min(MAX_TOKENS, positions),
    )
    return encoder.float(), Reader(
        Tokenizer.from_str(tokenizer.backend_tokenizer.to_str()), reader_config
    )


def build_encoder(config: dict[str, Any]) -> Any:
    """An encoder with this config, for saved weights to fill."""
    auto_config = transformers.AutoConfig.for_model(**config)
    create: Any = transformers.AutoModel.from_config  # untyped
    return create(auto_config, trust_remote_code=False).float()
