import pytest

from windtunnel.components.protocols.http.model_addresses import model_api_at
from windtunnel.components.protocols.http.operations import operation_named

GOOGLE = "https://generativelanguage.googleapis.com/v1beta"


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("https://bedrock-runtime.eu-west-1.amazonaws.com/model/us.amazon.nova%3A0/converse-stream", "Amazon Bedrock"),
        ("https://aiplatform.googleapis.com/v1/publishers/anthropic/models/c:streamRawPredict", "Google's models"),
        (f"{GOOGLE}/models/m:streamGenerateContent", "Google's models"),
        ("https://cloudcode-pa.googleapis.com/v1internal:streamGenerateContent?alt=sse", "Gemini Code Assist"),
        ("https://api.cohere.com:443/v2/chat", "Cohere"),
        ("http://localhost:11434/api/chat", "Ollama"),
        ("https://api.openai.com/v1/embeddings", "an OpenAI-style API"),
        ("https://api.openai.com/v1/files", None),
        ("https://shop.test/api/chat", None),
        ("https://shop.test/v2/chat", None),
        ("https://shop.test/model/7/invoke", None),
        ("https://school.test/v1/completions", None),
    ],
)
def test_a_model_api_is_known_by_its_address_and_a_service_is_not_taken_for_one(url, name):
    assert model_api_at(url) == name


@pytest.mark.parametrize(
    ("path", "writes"),
    [("/model/amazon.nova:0/converse", False), ("/v1/models/m:embedContent", False), ("/v1/messages", True)],
)
def test_a_post_to_a_model_that_is_configured_as_a_server_is_no_write(path, writes):
    assert operation_named("server", f"POST {path}").writes == writes
