"""A throwaway certificate authority."""

from tests.support.shared import output_of


def make_certificates(folder, *names):
    """Writes ca.pem, and NAME.pem and NAME.key, good for the name, 127.0.0.1 and 192.0.2.1-3."""
    folder.mkdir(exist_ok=True)
    new = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    output_of("openssl", *new, "-subj", "/CN=ca", "-keyout", "ca.key", "-out", "ca.pem", cwd=folder)
    for name in names:
        signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:false"]
        signed += [
            "-addext",
            f"subjectAltName=DNS:{name},IP:127.0.0.1,IP:192.0.2.1,IP:192.0.2.2,IP:192.0.2.3",
            "-subj",
            f"/CN={name}",
        ]
        output_of(
            "openssl", *new, *signed, "-keyout", f"{name}.key", "-out", f"{name}.pem", cwd=folder
        )


def tls_options(folder, name):
    return f"--ca {folder}/ca.pem --certificate {folder}/{name}.pem --key {folder}/{name}.key"
