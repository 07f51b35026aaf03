"""English words as vectors, from WordLlama's token embeddings. They are in its package, so nothing is downloaded."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.metadata import distribution
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import CompiledTokenizer, Tokenizer

Vectors: TypeAlias = NDArray[np.float32]

MAX_WORDS = 200
_WORD = re.compile(r"[^\W_]{1,40}(?:'\w{1,2})?")


def words(text: str) -> list[str]:
    """At least one, so that every text has a vector."""
    plain = unicodedata.normalize("NFKC", text).casefold().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return _WORD.findall(plain)[:MAX_WORDS] or ["?"]


def embed(words: Iterable[str]) -> Vectors:
    """A row for each word. The more that a word says, the longer its vector."""
    return np.array([_vector(word) for word in words])


def unit(vectors: Vectors) -> Vectors:
    lengths: Vectors = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / lengths


@lru_cache(maxsize=8192)
def _vector(word: str) -> Vectors:
    tokenizer, table = _model()
    vector: Vectors = table[tokenizer.encode(word, add_special_tokens=False).ids].sum(axis=0, dtype=np.float32)
    return vector


@cache
def _model() -> tuple[CompiledTokenizer, NDArray[np.float16]]:
    # Importing `wordllama` would configure the root logger, and its loader predates tokenizers 1.0.
    locate = distribution("wordllama").locate_file
    tokenizer = Tokenizer.from_file(str(locate("wordllama/tokenizers/l2_supercat_tokenizer_config.json")))
    weights = load_file(str(locate("wordllama/weights/l2_supercat_256.safetensors")))
    return tokenizer.compile(), weights["embedding.weight"]
