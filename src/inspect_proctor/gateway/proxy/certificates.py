"""Issues the certificates with which the proxy decrypts a client's HTTPS.

Each run has its own certificate authority, whose signing key is only ever in the harness's memory.
"""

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
_NO_KEY_USAGES = dict.fromkeys(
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


class CertificateAuthority:
    """A certificate authority that signs a certificate for any host that a client asks for."""

    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._site_key = ec.generate_private_key(ec.SECP256R1())
        uses = x509.KeyUsage(**{**_NO_KEY_USAGES, "key_cert_sign": True, "crl_sign": True})
        self.certificate = self._sign(
            _certificate_builder(_ISSUER, self._key, days=3650)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(uses, critical=True)
        )
        """This is the authority's own certificate in PEM form, which clients have to trust."""
        self.context_for = lru_cache(maxsize=256)(self._make_context)

    def _make_context(self, host: str) -> ssl.SSLContext:
        """Returns a server-side TLS context that presents a certificate for the host."""
        address = address_of(host)
        name = x509.IPAddress(address) if address else x509.DNSName(host)
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, host[:64])])
        certificate = self._sign(
            _certificate_builder(subject, self._site_key, days=365)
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

    def _sign(self, builder: x509.CertificateBuilder) -> str:
        """Signs a certificate, and returns it in PEM form."""
        return builder.sign(self._key, hashes.SHA256()).public_bytes(Encoding.PEM).decode()


def _certificate_builder(
    name: x509.Name, key: ec.EllipticCurvePrivateKey, days: int
) -> x509.CertificateBuilder:
    """Returns an unsigned certificate for the name and key, which is valid for `days` in all."""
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
