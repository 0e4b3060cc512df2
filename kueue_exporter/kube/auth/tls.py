"""Whom we trust, and the certificate that we show."""

import ssl

from kueue_exporter.base.errors import ExporterError
from kueue_exporter.base.nameless_file import nameless_file
from kueue_exporter.kube.auth.kubeconfig import Profile
from kueue_exporter.kube.auth.plugin import Issued


def client_context(profile: Profile, issued: Issued) -> ssl.SSLContext:
    # Not the default context: its strict checks refuse the certificates of many older clusters.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    try:
        if profile.cluster.values.get("insecure-skip-tls-verify") is True:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif (authority := profile.cluster.material("certificate-authority")) is not None:
            context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
        elif profile.server.startswith("https"):
            context.load_default_certs()
    except (ssl.SSLError, ValueError):
        raise ExporterError("the cluster's certificate authority is not a PEM certificate") from None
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
