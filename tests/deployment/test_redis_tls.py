"""A rediss:// address, against a real Redis."""

import trustme

from benchmarks import servers
from benchmarks.portal import EMBEDDED
from tests.needs import program
from tests.portal import samples
from tests.portal.server import Portal


class TlsRedis(servers.Redis):
    def __init__(self, authority, host):
        super().__init__()
        authority.issue_cert(host).private_key_and_cert_chain_pem.write_to_path(self.folder / "server.pem")
        self.url = self.url.replace("redis:", "rediss:")

    def _command(self):
        tls = ["--tls-port", str(self.port), "--tls-cert-file", "server.pem", "--tls-key-file", "server.pem"]
        return [*super()._command(), "--port", "0", *tls, "--tls-auth-clients", "no"]


def test_the_servers_certificate_and_name_are_checked(tmp_path):
    program("redis-server")
    (authority := trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.pem")
    trusted, portal = f"?ssl_ca_certs={tmp_path / 'ca.pem'}", Portal(tmp_path, EMBEDDED, migrated=True)
    right, misnamed = TlsRedis(authority, "127.0.0.1"), TlsRedis(authority, "other.example")
    for redis, query in ((right, ""), (misnamed, trusted)):
        redis.start()
        portal.env["REDIS_URL"] = redis.url + query
        with portal.serving("--no-worker"):
            assert portal.request("GET", "/readyz").json["broker"] == "unavailable"
    portal.env["REDIS_URL"] = right.url + trusted
    with portal.serving():
        assert portal.imported("prod", samples.dump(samples.cluster()))
    assert "not counted" not in portal.log.read_text()
