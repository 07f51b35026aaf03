"""How many of CLINC150's test questions would be sent to the hotel. People wrote them, and not for a hotel.

python -m benchmarks.routing.clinc CHECKOUT      # of https://github.com/clinc/oos-eval
"""

import json
import sys
from collections import Counter
from pathlib import Path

from windtunnel.components.retrieval.routing import route
from windtunnel.servers.domains.hotel.concierge import service

data = Path(sys.argv[1], "data")
questions, domains = (json.loads((data / name).read_bytes()) for name in ("data_full.json", "domains.json"))
domain_of = {intent: domain for domain, intents in domains.items() for intent in intents}
skills = [handler.operation for handler in service.handlers.values()]

asked = Counter(domain_of[intent] for _, intent in questions["test"])
sent = Counter(domain_of[intent] for question, intent in questions["test"] if route(question, skills).sure)
for domain in sorted(asked):
    print(f"{domain}: {sent[domain]} of {asked[domain]}")
print(f"all: {sent.total()} of {asked.total()}")
