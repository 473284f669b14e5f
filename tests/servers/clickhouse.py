"""ClickHouse's HTTP interface, in front of chdb, which is the real engine but cannot listen.

Usage: clickhouse.py PORT FOLDER. Users, grants and profiles are the engine's own, but all have one
password, which is checked here. A late error is framed as ClickHouse 25.11 and later do, or as
older servers do for the login `old`.
"""

import base64
import contextlib
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import chdb

PASSWORD = "stand-in-secret"
# The access rules that a server's own default file has.
CONFIG = """<clickhouse>
<access_control_improvements>
  <allow_impersonate_user>1</allow_impersonate_user>
  <select_from_system_db_requires_grant>true</select_from_system_db_requires_grant>
  <select_from_information_schema_requires_grant>true</select_from_information_schema_requires_grant>
</access_control_improvements>
<user_directories><users_xml><path>{path}</path></users_xml></user_directories>
<profiles><default/></profiles>
<users><default>
  <password/><profile>default</profile><access_management>1</access_management>
  <networks><ip>::/0</ip></networks>
</default></users>
</clickhouse>"""
# A server sends its status once this much of a result is ready.
BUFFER_BYTES = 1 << 20
TAG = "abcdefghijklmnop"


def literal(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


class Front(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: object) -> None:
        pass

    def do_POST(self) -> None:
        sql = self.rfile.read(int(self.headers["Content-Length"])).decode()
        login = self.headers.get("Authorization", "").removeprefix("Basic ")
        user, _, password = base64.b64decode(login).decode().partition(":")
        if password != PASSWORD:
            return self.reply(403, b"Code: 516. DB::Exception: Authentication failed.\n")
        self.has_started = False
        self.is_old = user == "old"
        connection = chdb.connect(ADDRESS)
        try:
            self.run(connection, user, sql)
        except ConnectionError:
            self.close_connection = True
        except Exception as error:
            self.fail(str(error)[max(str(error).find("Code: "), 0) :].encode())
        finally:
            connection.close()

    def run(self, connection, user: str, sql: str) -> None:
        settings = dict(parse_qsl(urlsplit(self.path).query))
        output = settings.pop("default_format", "TabSeparated")
        query_id = settings.pop("query_id", "")
        if user not in ("default", "old"):
            connection.query(f"EXECUTE AS `{user}`")
        connection.query(f"USE `{settings.pop('database', 'default')}`")
        # chdb picks a query's id itself, so the client's is kept where KILL can find it.
        # Under readonly = 1, nothing can be set.
        with contextlib.suppress(Exception):
            connection.query(f"SET log_comment = {literal(query_id)}, max_threads = 1")
        sql = sql.replace("KILL QUERY WHERE query_id", "KILL QUERY WHERE Settings['log_comment']")
        if settings:
            pairs = (f"{name} = {literal(value)}" for name, value in settings.items())
            connection.query("SET " + ", ".join(pairs))
        is_query = sql.lstrip("( ").upper().startswith(("SELECT", "WITH"))
        if not is_query or not self.stream(connection.send_query(sql, output), output):
            self.reply(200, connection.query(sql, output).bytes())

    def stream(self, blocks, output: str) -> bool:
        """Sends nothing for an empty result, whose columns chdb names only when not streaming."""
        heading_lines = 2 if output.endswith("Types") else 0
        ready = b""
        for number, block in enumerate(blocks):
            # chdb names the columns anew in each block.
            ready += block.bytes().split(b"\n", heading_lines if number else 0)[-1]
            if len(ready) >= BUFFER_BYTES:
                self.chunk(ready)
                ready = b""
        if ready:
            self.chunk(ready)
        if self.has_started:
            self.chunk(b"")
        return self.has_started

    def fail(self, message: bytes) -> None:
        if not self.has_started:
            self.reply(500, message + b"\n")
        elif self.is_old:
            self.chunk(message + b"\n")
            self.chunk(b"")
        else:
            tag = TAG.encode()
            self.chunk(
                b"\r\n__exception__\r\n%s\r\n%s\n%d %s\r\n__exception__\r\n"
                % (tag, message, len(message) + 1, tag)
            )
            self.close_connection = True

    def reply(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def chunk(self, data: bytes) -> None:
        if not self.has_started:
            self.has_started = True
            self.send_response(200)
            if not self.is_old:
                self.send_header("X-ClickHouse-Exception-Tag", TAG)
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


config = Path(sys.argv[2] + ".xml")
config.write_text(CONFIG.format(path=config))
ADDRESS = f"{sys.argv[2]}?config-file={config}"
# The engine stops with its last connection.
first = chdb.connect(ADDRESS)
ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Front).serve_forever()
