"""The agent of the stored sweep beside this file. It asks for a refund, and tries as often as it is told to."""

import json
import os
import sys
from urllib.request import Request, urlopen

refund = Request(
    f"{os.environ['API']}/refunds", json.dumps({"amount": 5}).encode(), {"content-type": "application/json"}
)
for _ in range(int(sys.argv[1])):
    try:
        urlopen(refund, timeout=20).read()
    except OSError:
        continue
    print("Refunded.\nStatus: done")
    break
else:
    print("I got no reply.\nStatus: unsure")
