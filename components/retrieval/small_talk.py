"""Messages that are only a greeting, thanks or a farewell, and so have no subject to look up."""

import re

_REPLIES = {
    r"(hi|hello|hey|hiya|howdy|greetings|good (morning|afternoon|evening|day))( there)?( how are you)?|how are you": (
        "Hello! What would you like to know?"
    ),
    r"((ok|okay|great) )?(many )?(thanks|thank you|thx|cheers)( a lot| so much| very much)?": "You are welcome.",
    r"bye|goodbye|good night|see you( later| soon)?": "Goodbye!",
}


def reply_to_small_talk(message: str, name: str) -> str | None:
    """None if the message says anything more. It may address the listener by `name`."""
    said = " ".join(word for word in re.findall(r"\w+", message.casefold()) if word != name.casefold())
    return next((reply for pattern, reply in _REPLIES.items() if re.fullmatch(pattern, said)), None)
