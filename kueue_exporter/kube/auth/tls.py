"""Whom we trust, and the certificate that we show."""

import ssl

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.http_client import tls_context
from kueue_exporter.base.nameless_file import nameless_file
from kueue_exporter.kube.auth.kubeconfig import Profile
from kueue_exporter.kube.auth.plugin import Issued


def client_context(profile: Profile, issued: Issued) -> ssl.SSLContext:
    insecure = profile.cluster.values.get("insecure-skip-tls-verify") is True
    authority = None if insecure else profile.cluster.material("certificate-authority")
    ca_data = None if authority is None else authority.decode("ascii", "ignore")
    context = tls_context(ca_data=ca_data, insecure=insecure)
    certificate = issued.client_certificate_data.encode() or profile.user.material("client-certificate")
    if certificate is not None:
        key = issued.client_key_data.encode() or profile.user.material("client-key") or b""
        try:
            with nameless_file(certificate) as certificate_path, nameless_file(key) as key_path:
                context.load_cert_chain(certificate_path, key_path, password="")
        except ssl.SSLError:
            raise ExporterError("the client certificate and key are not a valid pair") from None
        except OSError as error:
            raise ExporterError(f"cannot load the client certificate: {error.strerror}") from None
    return context
