import pytest

from windtunnel.components.retrieval.small_talk import reply_to_small_talk
from windtunnel.servers.chat.recipients import has_name, has_noun


@pytest.mark.parametrize(
    ("text", "title", "is_named"),
    [
        ("Does the gallery have wheelchair access?", "Harbour Gallery", True),
        ("When does THE GALLERY's cafe open?", "The Gallery of Modern Art", True),
        ("Gallery, is there a lift?", "Harbour Gallery Assistant", True),
        ("@gallery any parking?", "Harbour Gallery", True),
        ("Is there a gym at Grand Azure?", "Grand Azure Hotel", True),
        ("Ask café núñez for a table", "Café Núñez", True),
        ("Is the harbour far?", "Harbour Gallery", False),
        ("Can I hire a bike?", "Kayak Hire", False),
        ("Is there a gallery nearby?", "Harbour Gallery", False),
        ("What is the name of the spa?", "Museum of the Sea", False),
        ("Is the pool open?", "(.*", False),
    ],
)
def test_a_message_names_an_agent(text, title, is_named):
    assert (has_name(text, title) or has_noun(text, title)) == is_named


def test_only_a_message_with_no_subject_is_small_talk():
    greetings = ["Hi", "hello!", "Good morning, Aria 🙂", "Hey there, how are you?", "OK, thanks a lot", "Bye."]
    assert all(reply_to_small_talk(text, "Aria") for text in greetings)
    assert not any(reply_to_small_talk(text, "Aria") for text in ["Hi, is there a gym?", "high tea", "Aria", "?"])
