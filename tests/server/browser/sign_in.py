"""Signing in at a real OpenID provider, with the console behind a TLS proxy."""

import asyncio
import json
import os
import ssl
import subprocess
import sys
import threading

import httpx
import oidc_provider_mock
from person import Person, chromium

PEOPLE = {
    "manager": {"email": "manager@shop.example", "email_verified": True, "groups": ["finance"]},
    "impostor": {"email": "manager@shop.example", "groups": ["support"]},
    "stranger": {"groups": ["sales"]},
}


class Proxy:
    """Ends TLS, and passes the bytes on."""

    def __init__(self):
        make = "req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout key.pem -out cert.pem"
        subprocess.run(["openssl", *make.split()], check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain("cert.pem", "key.pem")
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(
            asyncio.start_server(self.relay, "127.0.0.1", 0, ssl=context)
        )
        self.url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        self.port_behind = None
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def relay(self, reader, writer):
        async def copy(source, sink):
            while chunk := await source.read(65536):
                sink.write(chunk)
            sink.close()

        answers, requests = await asyncio.open_connection("127.0.0.1", self.port_behind)
        await asyncio.gather(copy(reader, requests), copy(answers, writer), return_exceptions=True)


def sign_in(person, address, name):
    person.browser.get(address)
    person.press("Sign in with your organisation")
    person.fill("sub", name)
    person.enter()


def work(person, console):
    link = f"{console}/console/agents/desk/holds/{os.environ['HOLD']}"
    sign_in(person, link, "stranger")
    person.sees("in no group that has a role here")

    sign_in(person, link, "impostor")
    person.sees("impostor", within="header")
    person.sees("needs an approver of the group finance")
    person.browser.get(f"{console}/console/agents/desk/runs")
    person.sees("You may not do that")
    person.browser.delete_all_cookies()

    # The answer to a sign-in that this browser did not start.
    person.browser.get(f"{console}/console/oidc/callback?code=stolen&state=other")
    person.sees("was not started in this browser")

    sign_in(person, link, "manager")
    assert person.browser.current_url == link
    cookie = person.browser.get_cookie("proviso_session")
    assert cookie["secure"] and cookie["httpOnly"]
    person.press("Approve")
    person.sees("approved by manager@shop.example")
    person.press("Sign out")
    person.browser.add_cookie(cookie)
    person.browser.get(link)
    assert "/sign-in" in person.browser.current_url


def main():
    proxy = Proxy()
    provider = oidc_provider_mock.run_server_in_thread(
        require_client_registration=True, require_nonce=True
    )
    with provider as server, chromium() as browser:
        issuer = f"http://127.0.0.1:{server.server_port}"
        for name, claims in PEOPLE.items():
            httpx.put(f"{issuer}/users/{name}", json=claims).raise_for_status()
        back = {"redirect_uris": [f"{proxy.url}/console/oidc/callback"]}
        client = httpx.post(f"{issuer}/oauth2/clients", json=back).raise_for_status().json()
        serve = f"""serve --json --listen 127.0.0.1:0 --public-url {proxy.url}
            --oidc-issuer {issuer}
            --oidc-client-id {client["client_id"]} --oidc-group finance=approve,audit
            --oidc-group support=approve@desk --oidc-group support=audit@other"""
        env = {**os.environ, "PROVISO_OIDC_SECRET": client["client_secret"]}
        with subprocess.Popen(
            [sys.argv[1], *serve.split()], env=env, stdout=subprocess.PIPE
        ) as node:
            try:
                proxy.port_behind = httpx.URL(json.loads(node.stdout.readline())["url"]).port
                work(Person(browser), proxy.url)
            finally:
                node.terminate()


if __name__ == "__main__":
    main()
