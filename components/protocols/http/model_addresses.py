"""The model APIs that we know by their address alone. A request to one is a POST, but never a write."""

import re
from urllib.parse import unquote, urlsplit

_METHODS = (
    "generateContent|streamGenerateContent|countTokens|computeTokens|embedContent|batchEmbedContents"
    "|predict|rawPredict|streamRawPredict"
)
_ADDRESSES = {
    "Amazon Bedrock": (r"/model/.*[.:].*/(converse|converse-stream|invoke|invoke-with-response-stream|count-tokens)$"),
    "Amazon SageMaker": r"^runtime(-fips)?\.sagemaker\.[^/]+/endpoints/[^/]+/invocations(-response-stream)?$",
    "Google's models": rf"/(models|tunedModels|endpoints)/[^/]+:({_METHODS})$",
    "Gemini Interactions": r"^generativelanguage\.googleapis\.com/v1\w*/interactions$",
    "Gemini Code Assist": rf"/v1internal:({_METHODS}|loadCodeAssist)$",
    "Cohere": r"^api\.cohere\.(com|ai)/v\d/(chat|generate|embed|rerank|classify|tokenize)$",
    "Ollama": r"^(ollama\.com|[^/]+:11434)/api/(chat|generate|embed|embeddings|show)$",
    "Hugging Face Inference": r"^(api-inference|router)\.huggingface\.co/",
    "Workers AI": r"^api\.cloudflare\.com/client/v4/accounts/[^/]+/ai/run/",
    "an OpenAI-style API": (
        r"/(v1|openai/deployments/[^/]+)/(fim/completions|embeddings|rerank|responses/compact"
        r"|audio/(speech|transcriptions|translations)|images/generations)$"
        r"|^api\.(openai\.com|mistral\.ai|together\.(ai|xyz))/v1/(completions|moderations)$"
    ),
}
"""Patterns over the host and the path. A path that any service might have counts only with its host."""


def model_api_at(url: str) -> str | None:
    """The name of the model API at this URL or path, if it is one of these."""
    parts = urlsplit(url)
    address = parts.netloc.lower().removesuffix(":443") + unquote(parts.path)
    return next((name for name, pattern in _ADDRESSES.items() if re.search(pattern, address)), None)
