"""An SMTP server for the tests, on aiosmtpd: relay.py PORT plain|starttls|implicit.

It works in the current folder. It wants a login if there is a file `password`, refuses recipients that start with
`no`, and defers those that start with `later` until there is a file `go`. Each message is a line of `received`.
"""

import asyncio
import json
import ssl
import sys
from pathlib import Path
from typing import Any

from aiosmtpd.smtp import SMTP, AuthResult, Envelope, LoginPassword, Session

PORT, MODE = int(sys.argv[1]), sys.argv[2]


def note(file: str, line: str) -> None:
    with open(file, "a") as log:
        log.write(line + "\n")


def authenticate(server: SMTP, session: Session, envelope: Envelope, how: str, login: LoginPassword) -> AuthResult:
    note("logins", how)
    return AuthResult(success=login.password == Path("password").read_bytes(), handled=False)


class Handler:
    async def handle_RCPT(self, server: SMTP, session: Session, envelope: Envelope, address: str, _: Any) -> str:
        if address.startswith("no"):
            return "550 5.1.1 no such user"
        if address.startswith("later") and not Path("go").exists():
            return "451 4.7.1 greylisted"
        if len(envelope.rcpt_tos) == 100:
            return "452 4.5.3 too many recipients"
        envelope.rcpt_tos.append(address)
        return "250 ok"

    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        data = envelope.original_content.decode(errors="replace")
        note("received", json.dumps({"from": envelope.mail_from, "to": envelope.rcpt_tos, "data": data}))
        return "250 ok"


async def main() -> None:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    if MODE != "plain":
        tls.load_cert_chain("cert.pem", "key.pem")

    def connected() -> SMTP:
        note("connections", "")
        return SMTP(
            Handler(),
            hostname="relay.test",
            tls_context=tls if MODE == "starttls" else None,
            require_starttls=MODE == "starttls",
            authenticator=authenticate,
            auth_required=Path("password").exists(),
            auth_require_tls=MODE == "starttls",
        )

    wrapper = tls if MODE == "implicit" else None
    server = await asyncio.get_running_loop().create_server(connected, "127.0.0.1", PORT, ssl=wrapper)
    print("listening", flush=True)
    await server.serve_forever()


asyncio.run(main())
