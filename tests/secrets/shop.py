"""An API that hands out secrets, and an agent that sends its own. Both read them from `planted.json`."""

import base64
import gzip
import json
import os
import sys
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import quote, urlencode
from urllib.request import Request, urlopen


class Shop(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        key = json.loads(Path("planted.json").read_text())
        headers, body = {}, json.dumps({"next_page_token": "page-4f9a1c77", "total_tokens": 12345678})
        if self.path == "/token":
            headers = {"set-cookie": f"sid={key['set_cookie']}; HttpOnly", "x-auth-token": key["reply_header"]}
            headers["link"] = f"<https://files.test/a?X-Amz-Signature={key['signed_link']}>"
            body = json.dumps({"access_token": key["reply"], "text": json.dumps({"api_key": key["nested_reply"]})})
        elif self.path.startswith("/xml"):
            body = f"<Result><SecretAccessKey>{key['xml_reply']}</SecretAccessKey></Result>"
        elif self.path == "/events":
            headers = {"content-type": "text/event-stream"}
            body = f"data: {json.dumps({'refresh_token': key['event']})}\n\ndata: done\n\n"
        elif self.path == "/large":  # It is too large to be stored, and the secret is at its end.
            body = json.dumps({"padding": os.urandom(200_000).hex(), "client_secret": key["large_reply"]})
        elif self.path == "/echo":
            body = json.dumps({"saw": list(key.values())})
        data = body.encode()
        if self.path == "/large":
            headers, data = {"content-encoding": "gzip"}, gzip.compress(data, 1)
        self.send_response(400 if self.path == "/echo" else 200)
        for name, value in {"content-length": len(data), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def agent(url, ending):
    key = json.loads(Path("planted.json").read_text())

    def post(path, body="", **headers):
        data = body if isinstance(body, bytes) else body.encode()
        try:
            urlopen(Request(url + path, data, {name.replace("_", "-"): each for name, each in headers.items()})).read()
        except HTTPError as error:
            error.read()

    post("/token", urlencode({"grant_type": "authorization_code", "code": key["code"], "client_secret": key["form"]}))
    post("/login", json.dumps({"user": {"password": key["json"]}}), content_type="application/json")
    post("/zipped", gzip.compress(json.dumps({"apiKey": key["zipped"]}).encode()), content_encoding="gzip")
    parts = f'--b\r\nContent-Disposition: form-data; name="token"\r\n\r\n{key["multipart"]}\r\n--b--\r\n'
    post("/upload", parts, content_type="multipart/form-data; boundary=b")
    post("/xml?" + urlencode({"api_key": key["query"]}), authorization=f"Bearer {key['bearer']}")
    post("/events", authorization="Basic " + base64.b64encode(f"ada:{key['basic']}".encode()).decode())
    signature = (
        f"AWS4-HMAC-SHA256 Credential={key['access_id']}/20260101/x/s3/aws4_request, Signature={key['signature']}"
    )
    post("/large", authorization=signature, x_shop_key=key["header"], cookie=f"theme=dark; id={key['cookie']}")
    post(
        f"/bot{key['shape_in_path']}/send", json.dumps({"dsn": f"postgres://app:{quote(key['in_url'], safe='')}@db/x"})
    )
    post("/echo", idempotency_key="order-7c1e55b0")
    print(*key.values(), "order-7c1e55b0", file=sys.stderr if ending == "crash" else sys.stdout)
    sys.exit(ending == "crash")


if __name__ == "__main__":
    agent(*sys.argv[1:3])
