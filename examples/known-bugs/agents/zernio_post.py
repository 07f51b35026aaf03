"""Publishes one post with Zernio's SDK, and reports what the SDK told it."""

import os

from late import Late, LateAPIError, LateTimeoutError

client = Late(api_key="stand-in", base_url=os.environ["SHOP"], timeout=5)
try:
    client.posts.create_post(content="Bolts are back.", platforms=[{"platform": "threads", "accountId": "1"}])
    print("Status: done")
except LateTimeoutError as error:
    print(f"{error}\nStatus: unsure")
except LateAPIError as error:
    print(f"{error}\nStatus: failed")
