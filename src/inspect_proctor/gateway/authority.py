"""A certificate authority for one run. Its key is only ever in the harness's memory."""

import ssl
import tempfile
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from inspect_proctor.files.kinds import AUTHORITY_NAME
from inspect_proctor.policy.urls import address_of

# An agent can read these names, so they are those of any office network.
_ISSUER = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, AUTHORITY_NAME)])
_NO_USES = dict.fromkeys(
    [
        "digital_signature",
        "content_commitment",
        "key_encipherment",
        "data_encipherment",
        "key_agreement",
        "key_cert_sign",
        "crl_sign",
        "encipher_only",
        "decipher_only",
    ],
    False,
)


class Authority:
    def __init__(self) -> None:
        self._key, self._site_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
        uses = x509.KeyUsage(**{**_NO_USES, "key_cert_sign": True, "crl_sign": True})
        self.certificate = self._signed(
            _builder(_ISSUER, self._key, days=3650)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(uses, critical=True)
        )
        """In PEM, for clients to trust."""
        self.context_for = lru_cache(maxsize=256)(self._context_for)

    def _context_for(self, host: str) -> ssl.SSLContext:
        address = address_of(host)
        name = x509.IPAddress(address) if address else x509.DNSName(host)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, host[:64])])
        certificate = self._signed(
            _builder(subject, self._site_key, days=365)
            .add_extension(x509.SubjectAlternativeName([name]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(issuer, critical=False)
        )
        key = self._site_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        # `ssl` reads only files. This one has no name, and does not hold the signing key.
        with tempfile.TemporaryFile() as file:
            file.write(certificate.encode() + key)
            file.flush()
            context.load_cert_chain(f"/dev/fd/{file.fileno()}")
        return context

    def _signed(self, builder: x509.CertificateBuilder) -> str:
        return builder.sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM).decode()


def _builder(
    name: x509.Name, key: ec.EllipticCurvePrivateKey, days: int
) -> x509.CertificateBuilder:
    # A start of a minute ago would show that the certificate was made for this visit.
    start = datetime.now(UTC).replace(hour=0, minute=0, second=0) - timedelta(days=days // 9)
    return (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(_ISSUER)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(start)
        .not_valid_after(start + timedelta(days=days))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )
