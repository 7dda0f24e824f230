"""TLS, client certificates and SASL, on a real broker."""

import pytest
import trustme
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key

from tests.kafka_support import PATIENCE, create_topic, produce, start_kafka
from tests.service import Service
from tests.streams import as_records, normal_rows

pytestmark = pytest.mark.broker
PASSWORD = "correct-horse"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """Gives the plain address, and the settings for each way in."""
    folder, authority = tmp_path_factory.mktemp("certificates"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    (folder / "password").write_text(PASSWORD + "\n")
    for name, subject in {"server": "127.0.0.1", "client": "client.example"}.items():
        certificate = authority.issue_cert(subject)
        key = load_pem_private_key(certificate.private_key_pem.bytes(), None).private_bytes(
            Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
        )
        (folder / f"{name}.pem").write_bytes(key + certificate.cert_chain_pems[0].bytes())
    with start_kafka("--secure", folder) as (kafka, plain):
        tls, sasl = (kafka.stdout.readline().split()[1] for _ in range(2))
        trust = {"ssl_cafile": str(folder / "ca.pem")}
        login = trust | {"bootstrap_servers": sasl, "security_protocol": "SASL_SSL", "sasl_plain_username": "user"}
        ways = {
            "certificate": trust
            | {"bootstrap_servers": tls, "security_protocol": "SSL", "ssl_certfile": str(folder / "client.pem")}
        }
        secrets = {
            "PLAIN": {"env": "TEST_PASSWORD"},
            "SCRAM-SHA-256": {"file": str(folder / "password")},
            "SCRAM-SHA-512": PASSWORD,
        }
        yield (
            plain,
            ways
            | {way: login | {"sasl_mechanism": way, "sasl_plain_password": secret} for way, secret in secrets.items()},
        )


@pytest.mark.parametrize("way", ["certificate", "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_records_are_scored(secured, tmp_path, way):
    broker, ways = secured
    produce(broker, topic := create_topic(broker), as_records(normal_rows(20_000)))
    with Service(tmp_path, broker, topic, environment={"TEST_PASSWORD": PASSWORD}, kafka=ways[way]) as service:
        service.wait_for(20_000)
        assert service.stop() == 0
    assert PASSWORD not in service.log


@pytest.mark.parametrize(
    ("way", "change", "cause"),
    [
        ("PLAIN", {"sasl_plain_password": "hunter2"}, "password"),
        ("SCRAM-SHA-512", {"sasl_plain_password": "hunter2"}, "password"),
        ("PLAIN", {}, "TEST_PASSWORD"),
        ("SCRAM-SHA-512", {"ssl_cafile": None}, "certificate"),
        ("certificate", {"ssl_certfile": None}, "TLS"),
        ("certificate", {"ssl_certfile": "missing.pem"}, "ssl_certfile"),
    ],
)
def test_a_refusal_is_one_clear_line(secured, tmp_path, way, change, cause):
    broker, ways = secured
    with Service(tmp_path, broker, "any", kafka=ways[way] | change | {"bootstrap_timeout_ms": 2_000}) as service:
        assert service.process.wait(PATIENCE) != 0
    (line,) = service.log.splitlines()
    assert cause in line
    assert "hunter2" not in line
